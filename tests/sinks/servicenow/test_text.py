import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from racksense.config.servicenow import ServiceNowConfig
from racksense.schemas.findings import Evidence, GpuSlot
from racksense.schemas.jobs import AffectedJob
from racksense.sinks.servicenow import text
from racksense.sinks.servicenow.entry import RevisionNote
from tests.sinks.servicenow.world import incident

CONFIG = ServiceNowConfig(console_url="https://console.example")
PIECES = ["[code]", "[/CODE ]", "[", "code", "]", "^", '"', "\n", "\x00", "=", "javascript:", "🔥" * 900, "a"]
device_text = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=8).map("".join)


def test_a_ticket_says_what_where_since_when_and_what_to_do():
    fields = text.content(incident(earlier=["i0", "older"]), CONFIG, {"i0": "INC7"})
    assert fields["description"].split("\n") == [
        "What: GPU 3 on n01 is overheating",
        "Cause: gpu_overheat (warning)",
        "Where: gpu/GPU-1, host n01, cluster c1",
        "Since: 2026-02-28 23:57:00 UTC",
        "What to do: Check its airflow.",
        "Earlier incidents here: INC7 (i0), older",
        "Incident: i1",
        "Console: https://console.example/incidents/i1",
        "",
        "GPUs affected (1):",
        "- n01, slot 3, PCI 0000:9c:00.0, serial 1650123, H100, GPU-1",
        "",
        "Evidence:",
        "- gpu/GPU-1, temperature (warning) since 2026-02-28 23:57:00 UTC: 87 °C",
    ]


def test_a_ticket_names_the_jobs_and_their_names_stay_text():
    jobs = [
        AffectedJob("4711", "failed", "slurm", "node_fail", "a\n[code]b", "user-01", 0, 1_772_323_200_000),
        AffectedJob("ml/pod", "unknown", "kubernetes", "running", "", "", 0, None),
    ]
    description = text.content(incident(jobs=jobs, affected_jobs=60), CONFIG, {})["description"]
    heading, failed, *rest = description.split("\n\n")[1].split("\n")
    assert heading == "Jobs affected (60):"
    assert re.fullmatch(
        r"- 4711: failed \(a.*b, user user-01, node_fail at 2026-03-01 00:00:00 UTC\)", failed
    )
    assert "[code]" not in failed
    assert rest == ["- ml/pod: effect unknown (running)", "- and 58 more"]


@pytest.mark.parametrize("priority", [1, 2, 3, 4])
def test_impact_and_urgency_give_the_priority(priority):
    fields = text.content(incident(priority=priority), CONFIG, {})
    assert int(fields["impact"]) + int(fields["urgency"]) - 1 == priority


def test_long_lists_say_how_much_is_left_out():
    one = incident()
    wide = incident(affected_gpus=1000, gpus=one.gpus * 72, evidence=one.evidence * 50)
    description = text.content(wide, CONFIG, {})["description"]
    gpus_left, evidence_left = map(int, re.findall(r"and (\d+) more", description))
    assert description.count("serial") + gpus_left == 1000
    assert description.count("87 °C") + evidence_left == 50


@given(device_text)
def test_device_text_stays_text_and_within_the_fields(said):
    hostile = incident(
        **dict.fromkeys(["id", "summary", "advice", "culprit", "host", "change", "duplicate_of"], said),
        gpus=[GpuSlot(said, said, 0, said, said, said)] * 3,
        evidence=[Evidence(said, said, said, 2**62, True, said)] * 3,
        earlier=[said],
    )
    fields = text.content(hostile, CONFIG, {})
    long = [fields["description"], text.close_notes(hostile, {})]
    long.append(text.work_note([RevisionNote(1, 0, "update", said)] * 20, text.STILL_FAULTY))
    for value, limit in [(fields["short_description"], 160), *((value, 4000) for value in long)]:
        assert len(value.encode("utf-16-le")) <= 2 * limit
        assert not re.search(r"\[/?code\]|\x00|\A(=|javascript:)", value, re.IGNORECASE)
    assert "\n" not in fields["short_description"]
    assert re.fullmatch(r"(?!javascript:)[^^\s]{1,100}", text.correlation_id(said))


def test_a_hostile_id_and_summary_make_one_readable_ticket(world):
    world.standin.open_ticket(correlation_id="theirs")
    id = "x^ORcorrelation_id=theirs"
    world.open(id, summary='=Xid "79" ^ [code]<b>[/code]\nnext')
    assert world.revise("resolve", id) == ["resolved"]
    theirs, ours = world.standin.tickets()
    assert theirs["sys_mod_count"] == "0"
    assert ours["short_description"] == '\'=Xid "79" ^ (code)<b>(/code) next'
