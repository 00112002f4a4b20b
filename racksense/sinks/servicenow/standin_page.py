"""The stand-in's one page: its tickets, newest first."""

from collections.abc import Sequence
from html import escape
from typing import Any

from racksense.sinks.servicenow.standin_tables import STATE_NAMES

_MAX_SHOWN = 200
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="refresh" content="3">
<title>Tickets · racksense</title>
<style>
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
article { border: 1px solid #8885; border-left: 4px solid #d9480f; border-radius: 4px; margin: 1rem 0;
          padding: .75rem 1rem }
article.over { border-left-color: #2b8a3e }
h2 { font-size: 1.05rem; margin: 0 }
h3 { font-size: .9rem; margin: .75rem 0 0 }
p, ol { margin: .25rem 0 }
.text { white-space: pre-wrap; font-size: .9rem }
.facts { opacity: .75 }
</style>
<h1>Tickets</h1>
"""


def page(tickets: Sequence[dict[str, Any]]) -> str:
    still_open = sum(not _over(ticket) for ticket in tickets)
    counts = f"{still_open} open of {len(tickets)}." if tickets else "No tickets yet."
    if len(tickets) > _MAX_SHOWN:
        counts += f" The newest {_MAX_SHOWN} are shown."
    intro = f'<p class="facts">A stand-in for ServiceNow, on this machine only. {counts}</p>\n'
    return _HEAD + intro + "".join(map(_article, reversed(tickets[-_MAX_SHOWN:]))) + "</html>\n"


def _article(ticket: dict[str, Any]) -> str:
    facts = [STATE_NAMES[ticket["state"]], f"P{ticket['priority']}", f"opened {ticket['opened_at']} UTC"]
    if _over(ticket) and ticket["close_code"]:
        facts.append(ticket["close_code"])
    notes = "".join(f'<li class="text">{escape(note)}</li>' for note in ticket["work_notes"])
    return (
        f'<article class="{"over" if _over(ticket) else "open"}">'
        f"<h2>{escape(ticket['number'])} {escape(ticket['short_description'])}</h2>"
        f'<p class="facts">{escape(" · ".join(facts))}</p>'
        f'<p class="text">{escape(ticket["description"])}</p>'
        + (f"<h3>Work notes</h3><ol>{notes}</ol>" if notes else "")
        + "</article>\n"
    )


def _over(ticket: dict[str, Any]) -> bool:
    return int(ticket["state"]) >= 6
