import pytest
from msgspec.structs import replace

from racksense import local_socket
from racksense.config.history import HistoryConfig
from racksense.config.servicenow import ServiceNowConfig
from racksense.processors.pipeline import Pipeline
from racksense.schemas.findings import Incident, Report
from racksense.sinks.history import History, history_handlers
from racksense.sinks.servicenow import LEDGER_FILE, TicketDesk
from racksense.sinks.servicenow.standin import StandIn
from racksense.times import iso
from racksense.tools.explain import _fate
from racksense.tools.silences import Silences
from tests.processors.test_power import Room
from tests.processors.test_silences import silence
from tests.scenarios import write_recording
from tests.timeline import Timeline, ms


@pytest.fixture
def served(stored_copy):
    """As when `racksense run` owns the history."""
    with (
        History.open(HistoryConfig(), stored_copy) as history,
        local_socket.serve(stored_copy, history_handlers(history)),
    ):
        yield stored_copy


def explain(cli, folder, host, at, *more):
    return cli("explain", host, "--at", iso(ms(at)), "--data-dir", folder, "--run", "night", *more)


def test_each_signal_has_its_reason(cli, served):
    def verdicts(host, at):
        (answer,) = explain(cli, served, host, at, "--json").objects
        return [status["status"] for status in answer["statuses"]], [s["verdict"] for s in answer["signals"]]

    assert verdicts("hot", 500) == (["active"], [])
    assert verdicts("hot", 700) == (["active"], ["immature"])
    assert verdicts("hot", 780) == (["warning"], ["opened"])
    assert verdicts("hot", 1400) == (["active"], ["opened"])
    assert verdicts("spiky", 200) == (["active"], ["lapsed"])
    assert verdicts("capped", 500) == (["warning"], ["no_incident"])
    assert verdicts("gone", 355) == (["agent_missing"], ["waiting"])
    assert verdicts("gone", 450) == (["agent_missing"], ["opened"])
    assert verdicts("bare", 450) == (["agent_missing"] * 2, ["opened", "merged"])
    pending = explain(cli, served, "planned", 400).out
    assert "planned GPU 0: pending (ecc_dbe)" in pending
    assert "test declared it rebooting" in pending
    assert "xid 13 B" in explain(cli, served, "capped", 500).out


def test_the_ledger_gives_the_ticket_or_says_that_it_was_shadow_mode(cli, served, stored):
    assert "not in this data directory's ledger" in explain(cli, served, "hot", 800).out
    opening = next(revision for revision in stored.revisions if revision.culprit == "gpu/A")
    with TicketDesk(ServiceNowConfig(), served / LEDGER_FILE) as desk:
        desk.accept([opening])
    assert "no ticket: shadow mode" in explain(cli, served, "hot", 800).out
    with StandIn() as standin, TicketDesk(standin.config(), served / LEDGER_FILE) as desk:
        desk.reconcile()
        assert f"-> ticket {standin.tickets()[0]['number']}" in explain(cli, served, "hot", 800).out


def test_an_incident_that_the_storm_limit_folded_names_the_summarys_ticket(cli, served, stored):
    opening = next(revision for revision in stored.revisions if revision.culprit == "gpu/A")
    with (
        StandIn() as standin,
        TicketDesk(standin.config(storm={"tickets": 1}), served / LEDGER_FILE) as desk,
    ):
        desk.accept([replace(opening, id="rs-first"), opening])
        desk.reconcile()
        (summary,) = (each for each in standin.tickets() if each["correlation_id"] != "rs-first")
    (answer,) = explain(cli, served, "hot", 800, "--json").objects
    ticket = answer["signals"][0]["ticket"]
    assert (ticket["delivery"], ticket["number"]) == ("folded", None)
    assert f"folded it into ticket {summary['number']}" in ticket["why"]


def test_a_silenced_signal_says_whose_silence_it_is(cli, tmp_path):
    room = Room(until=800).hosts(["n01", "n02", "n03", "n05"])
    for index in range(4):
        room.gpu(450, 800, f"n03-{index}", "n03", index=index)
    room.command(1, "silence", "rack/r1", silence(250, 9000)).command(600, "unsilence", "rack/r1")
    room.command(1, "silence", "host/n05", silence(0, 9000, "gpu_overheat"))
    cli("replay", write_recording(room, tmp_path / "room.avro"), "--data-dir", tmp_path)

    def fate(host, at):
        (answer,) = cli("explain", host, "--at", iso(ms(at)), "--data-dir", tmp_path, "--json").objects
        (signal,) = answer["signals"]
        return signal["verdict"], signal["why"]

    assert fate("n01", 500) == ("silenced", f"held back: test silenced rack/r1 until {iso(ms(9000))}")
    assert fate("n01", 700)[0] in ("opened", "merged")
    assert fate("n03", 700) == ("silenced", f"held back: test silenced rack/r1 until {iso(ms(600))}")
    assert fate("n05", 500)[0] == "opened"


def test_of_several_runs_one_must_be_chosen(cli, served):
    asked = ("--at", iso(ms(800)), "--data-dir", served)
    assert "night, other. Choose one with --run" in cli("explain", "hot", *asked, status=2).err
    assert "in run night" in cli("explain", "spiky", *asked).out
    assert "no record of n'1" in cli("explain", "n'1 -- {a:b} %s", *asked, status=2).err


def test_every_signal_of_a_crowd_leads_to_the_one_incident_that_is_left():
    timeline = Timeline().gpu(0, 900, "W", "witness")
    for number in range(60):
        timeline.gpu(0, 100 + 100 * min(number, 2), f"G{number}", f"n{number}")
    pipeline = Pipeline()
    outputs = [output for record in timeline.replay().inputs() for output in pipeline.feed(record)]
    signals = [s for o in outputs if isinstance(o, Report) for s in o.signals if s.state == "raised"]
    incidents = list({output.id: output for output in outputs if isinstance(output, Incident)}.values())
    fates = [_fate(signal, incidents, Silences([]), ms(890)) for signal in signals]
    assert len(fates) == 60
    assert {fate.incident.culprit for fate in fates} == {"cluster/c1"}
    assert [fate.verdict for fate in fates] == ["opened"] + ["merged"] * 59
    assert "its incident rs-" in fates[1].why
