"""An incident lists only its first GPUs, though it names all its hosts."""

import pytest

from racksense.assistant.answers import answer
from racksense.config.history import HistoryConfig
from racksense.inventory import Host, Inventory, Plan
from racksense.processors.incidents.incident import MAX_GPUS
from racksense.queries.questions.query import Query
from racksense.queries.questions.site import survey
from racksense.schemas.findings import GpuSlot, Incident
from racksense.schemas.jobs import AffectedHost
from racksense.sinks.history import History

TIME_MS = 1_772_366_400_000
HOSTS = [Host(f"n{number:02}", "c1", f"r{number // 4}") for number in range(17)]


def incident(cause, hosts):
    gpus = [GpuSlot(f"GPU-{host.name}-{index}", host.name, index) for host in hosts for index in range(8)]
    return Incident(
        *("live", f"rs-{cause}", 1, TIME_MS, "open", "", "c1", cause, "cluster/c1", None, "critical"),
        *(1, "", "", TIME_MS, len(gpus), gpus[:MAX_GPUS]),
        affected_hosts=[AffectedHost(host.name) for host in hosts],
    )


@pytest.fixture(scope="module")
def asked(tmp_path_factory):
    with History.open(HistoryConfig(), tmp_path_factory.mktemp("wide")) as history:
        history.load("test", 0, 0, [incident("cooling", HOSTS[:16]), incident("leak", HOSTS[:1])])
        site = survey(history.query_rows, "live", Inventory(Plan(tuple(HOSTS))), None)
        yield lambda **query: answer([Query(measure="incidents", **query)], site, history.query_rows)


def test_it_counts_once_for_each_of_its_hosts_and_racks(asked):
    assert asked(filters={"host": ["n15"]}).rows == [{"value": 1}]
    assert asked(group_by=["host"], at_most=0).rows == [{"host": "n16", "value": 0}]
    assert [row["value"] for row in asked(group_by=["rack"]).rows] == [2, 1, 1, 1]


def test_a_count_of_its_gpus_says_that_some_are_missing(asked):
    assert "some GPUs may be missing" in asked(count="gpu").answer
    assert "missing" not in asked(count="gpu", filters={"cause": ["leak"]}).answer
    assert "missing" not in asked(count="host").answer
