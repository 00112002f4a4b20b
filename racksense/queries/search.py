"""Finding a thing by part of its name."""

from typing import Annotated, Literal

from pydantic import StringConstraints

from racksense.queries.filter import Filter
from racksense.queries.incidents import latest_incidents, latest_tickets
from racksense.queries.models import InRun, Model
from racksense.queries.reader import Reader

MATCHES_OF_A_KIND = 6


class SearchFilter(InRun):
    q: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
    """Part of a cluster's or host's name, a GPU's id, a ticket's number, or an incident's id or summary."""


class Match(Model):
    kind: Literal["cluster", "host", "ticket", "incident", "gpu"]
    id: str
    """For a ticket, its incident's. For a storm's summary, that of an incident in it."""
    name: str
    detail: str


class Matches(Model):
    matches: list[Match]
    """Up to 6 of each kind, with whole matches first. Retired devices are found too."""


def matches_of(reader: Reader, asked: SearchFilter) -> Matches:
    query = Filter(reader, asked)
    where, wanted = query.take(), query.bind(asked.q)

    def has(column: str) -> str:
        return f"positionCaseInsensitiveUTF8({column}, {wanted}) > 0"

    def devices(kind: str, detail: str) -> str:
        return f"""
            SELECT toString({kind}) AS id, id AS name, argMax({detail}, time) AS detail, length(id) AS rank
            FROM stored_statuses WHERE {where} AND {has(kind)} GROUP BY {kind}"""

    sources = {
        "cluster": devices("cluster", "''"),
        "host": devices("host", "toString(cluster)"),
        "ticket": f"""
            SELECT if(member = '', incident, member) AS id, assumeNotNull(number) AS name, summary AS detail,
                -toUnixTimestamp(time) AS rank
            FROM {latest_tickets(where)} AS ticket LEFT JOIN (
                SELECT folded_into AS storm, min(incident) AS member FROM stored_ticket_revisions
                WHERE {where} GROUP BY storm
            ) AS folded ON incident = storm WHERE {has("number")}""",
        "incident": f"""
            SELECT id, summary AS name, if(open, 'open', 'resolved') AS detail,
                (NOT open, -toUnixTimestamp(since)) AS rank
            FROM {latest_incidents(where)} WHERE {has("id")} OR {has("summary")} OR {has("culprit")}""",
        "gpu": devices("gpu", "concat(host, ifNull(concat(', GPU ', toString(`index`)), ''))"),
    }
    is_whole = f"has([lowerUTF8(id), lowerUTF8(name)], lowerUTF8({wanted}))"
    rows = [
        row | {"kind": kind}
        for kind, source in sources.items()
        for row in query.select(f"""
            SELECT id, name, detail, {is_whole} AS whole FROM ({source})
            ORDER BY whole DESC, rank, name LIMIT {MATCHES_OF_A_KIND}""")
    ]
    rows.sort(key=lambda row: not row.pop("whole"))
    return Matches(matches=[Match.model_validate(row) for row in rows])
