"""The front page: open incidents and statuses, with no script and nothing from elsewhere."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from html import escape
from urllib.parse import quote, urlencode

from racksense.api.backend import Backend
from racksense.api.gpus import Gpu, GpuFilter, StatusName, list_gpus
from racksense.api.incidents import IncidentBrief, IncidentFilter, list_incidents
from racksense.api.summary import Summary, SummaryFilter, summarise
from racksense.errors import RacksenseError
from racksense.schemas.telemetry import LIVE
from racksense.times import iso, span, to_ms

_SHOWN = 50
_STALE_SECONDS = 120
_TROUBLED: tuple[StatusName, ...] = ("critical", "warning", "agent_missing")
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="refresh" content="5">
<title>racksense</title>
<style>
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 68rem; margin: 2rem auto; padding: 0 1rem }
header { display: flex; flex-wrap: wrap; align-items: baseline; gap: 0 1.25rem }
h1 { font-size: 1.5rem; margin: 0 auto 0 0 }
h2 { font-size: 1.1rem; margin: 2rem 0 .5rem }
.quiet, th { opacity: .7 }
.notice { border-left: 4px solid #f08c00; background: #f08c0022; padding: .5rem 1rem }
.counts { display: grid; grid-template-columns: repeat(auto-fit, minmax(8rem, 1fr)); gap: .75rem }
.counts a { border: 1px solid #8885; border-top: 4px solid var(--tone, #8885); border-radius: 4px;
            padding: .5rem .75rem; color: inherit; text-decoration: none }
.counts b { display: block; font-size: 1.6rem; line-height: 1.2 }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .35rem .75rem; border-bottom: 1px solid #8884 }
th { font-size: .85rem; font-weight: 500 }
td { overflow-wrap: anywhere }
td:first-child { border-left: 4px solid var(--tone) }
td:first-child, td:last-child { white-space: nowrap }
.critical { --tone: #e03131 } .warning { --tone: #f08c00 } .agent_missing { --tone: #9c36b5 }
.pending { --tone: #1c7ed6 } .active { --tone: #2f9e44 } .idle { --tone: #868e96 }
</style>
"""


def front_page(backend: Backend) -> str:
    servicenow = backend.config.servicenow.url
    tickets = backend.tickets_url or (servicenow and f"{servicenow}/incident_list.do")
    links = {"Tickets": tickets, "API": "openapi.json", "Metrics": "metrics"}
    header = "<h1>racksense</h1>" + "".join(_link(text, url) for text, url in links.items() if url)
    try:
        content = _content(backend)
    except RacksenseError as error:
        content = _notice(f"Nothing to show: {error}. This page keeps trying.")
    return f"{_HEAD}<header>{header}</header>\n<main>{content}</main>\n</html>\n"


def _content(backend: Backend) -> str:
    summary, now_ms = summarise(backend, SummaryFilter()), backend.clock_ms()
    incidents = list_incidents(backend, IncidentFilter(open=True, order="priority", limit=_SHOWN)).items
    gpus: list[Gpu] = []
    for status in _TROUBLED:
        if summary.statuses[status] and len(gpus) < _SHOWN:
            gpus += list_gpus(backend, GpuFilter(status=status, limit=_SHOWN - len(gpus))).items
    return "\n".join(
        [
            _overview(summary, now_ms),
            "<h2>Open incidents</h2>",
            _table(
                ("Priority", "Incident", "Cause", "GPUs", "For"),
                [_incident_row(incident, now_ms) for incident in incidents],
                summary.open_incidents,
            ),
            "<h2>GPUs in trouble</h2>",
            _table(
                ("Status", "Host", "GPU", "Reasons", "For"),
                [_gpu_row(gpu, now_ms) for gpu in gpus],
                sum(summary.statuses[status] for status in _TROUBLED),
            ),
        ]
    )


def _overview(summary: Summary, now_ms: int) -> str:
    facts = f"GPUs: {summary.gpus:,} · hosts: {summary.hosts:,} · clusters: {summary.clusters:,}"
    facts += "" if summary.run == LIVE else f" · run: {summary.run}"
    notice = _notice("No GPU has reported yet.")
    if last := summary.last_sample:
        facts += f" · last sample: {iso(to_ms(last))[:19].replace('T', ' ')} UTC"
        is_stale = now_ms - to_ms(last) > _STALE_SECONDS * 1000 and summary.run == LIVE
        notice = _notice(f"No GPU sample for {_age(last, now_ms)}: this may be out of date.") * is_stale
    counts = "".join(
        f'<a class="{status if count else ""}" href="api/v1/gpus?status={status}">'
        f"<b>{count:,}</b>{status.replace('_', ' ')}</a>"
        for status, count in summary.statuses.items()
    )
    return f'<p class="quiet">{escape(facts)}</p>{notice}<div class="counts">{counts}</div>'


def _incident_row(incident: IncidentBrief, now_ms: int) -> str:
    return _row(
        incident.severity,
        escape(f"P{incident.priority} {incident.severity}"),
        _link(incident.summary, f"api/v1/incidents/{quote(incident.id, safe='')}"),
        escape(incident.cause),
        f"{incident.affected_gpus:,}",
        _age(incident.since, now_ms),
    )


def _gpu_row(gpu: Gpu, now_ms: int) -> str:
    name = gpu.gpu if gpu.index is None else f"{gpu.index}: {gpu.gpu}"
    name += "" if gpu.instance is None else f", instance {gpu.instance}"
    return _row(
        gpu.status,
        gpu.status.replace("_", " "),
        escape(gpu.host),
        _link(name, f"api/v1/statuses?{urlencode({'host': gpu.host, 'gpu': gpu.gpu})}"),
        escape(", ".join(gpu.reasons)),
        _age(gpu.since, now_ms),
    )


def _table(headings: Iterable[str], rows: Sequence[str], total: int) -> str:
    if not rows:
        return '<p class="quiet">None.</p>'
    more = f'<p class="quiet">And {total - len(rows):,} more.</p>' if total > len(rows) else ""
    return f"<table><tr>{''.join(f'<th>{each}</th>' for each in headings)}</tr>{''.join(rows)}</table>{more}"


def _row(tone: str, *cells: str) -> str:
    """The cells are HTML already."""
    return f'\n<tr class="{escape(tone)}">{"".join(f"<td>{cell}</td>" for cell in cells)}</tr>'


def _link(text: str, url: str) -> str:
    return f'<a href="{escape(url)}">{escape(text)}</a>'


def _notice(text: str) -> str:
    return f'<p class="notice">{escape(text)}</p>'


def _age(moment: datetime, now_ms: int) -> str:
    return span(max(0, now_ms - to_ms(moment)) // 1000)
