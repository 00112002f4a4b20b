"""The fabric, the banks, the guard and the traces, on a history of known counters."""

import shutil

import pytest

from racksense.config.history import HistoryConfig
from racksense.inventory.graph import Host, Link, Nic, Plan
from racksense.inventory.packing import pack
from racksense.schemas.actions import Action
from racksense.schemas.control import Command, Decision
from racksense.schemas.fabric import BgpSample, NicSample, PortSample
from racksense.schemas.facility import BankSample
from racksense.schemas.findings import Evidence
from racksense.schemas.telemetry import DeviceEvent, GpuSample, Reading, Telemetry
from racksense.sinks.history import History
from racksense.times import iso
from tests.api.test_reading import ODD, column, get, incident

T = 1_700_000_000_000 - 800_000  # on the hour
GIGABIT = 125_000_000
CALM, TROUBLE, END = 290, 300, 600
HOSTS, RAILS = ("n1", "n2"), (0, 1)

PLAN = Plan(
    tuple(
        Host(
            host, "c1", "r1", None, (0, 1),
            tuple(Nic(host, f"mlx{rail}", (rail,), "1", str(rail), f"leaf{rail}", host) for rail in RAILS),
            ("a/1", "b/1") if host == "n1" else ("a/2", "c/1"),
        )
        for host in HOSTS
    ),
    tuple(Link(f"leaf{rail}", "spine", "up", f"down{rail}") for rail in RAILS),
)  # fmt: skip


def at(second):
    return iso(T + 1000 * second)


def readings(second):
    """Each NIC sends 100 Gb/s, of which 30 go up. From TROUBLE on, n2 floods leaf1 with pause frames, leaf1
    passes them on, and leaf0 has a stranger on a port and loses its BGP session. Only leaves report.
    """
    time_ms, troubled = T + 1000 * second, max(0, second - TROUBLE)
    for host in HOSTS:
        nics = [
            NicSample(
                f"mlx{rail}",
                link_up=True,
                sent_bytes=100 * GIGABIT * (second % 450 if (host, rail) == ("n1", 0) else second),
                pause_frames_sent=500 * troubled * ((host, rail) == ("n2", 1)),
                pause_frames_received=200 * troubled * ((host, rail) == ("n1", 1)),
                cnps_handled=7 * second,
            )
            for rail in RAILS
        ]
        gpus = [GpuSample(f"{host}-{index}", index, temperature_celsius=60) for index in range(10)]
        gpus[9].temperature_celsius = 95 if (host, second) == ("n2", 330) else 60
        if host == "n1" or not 100 < second < 200:
            yield host, Reading(time_ms, gpus, nics=nics)
    for rail in RAILS:
        ports = [PortSample(host, True, neighbour=host, neighbour_port=f"mlx{rail}") for host in HOSTS]
        ports[0].buffer_percent = 97 if rail and troubled else 10
        if troubled and not rail:
            ports[1].neighbour = ODD
        ports.append(PortSample("up", True, 60 * GIGABIT * second, neighbour="spine"))
        session = BgpSample("10.0.0.1", bool(rail or not troubled), "spine")
        yield f"leaf{rail}", Reading(time_ms, ports=ports, bgp_sessions=[session])
    banks = [BankSample("1", bool(troubled), 0 if troubled else 12, 20), BankSample("2", False, 5, 20)]
    yield "a", Reading(time_ms, banks=banks)
    yield "b", Reading(time_ms, banks=[BankSample("1", False, 18 if troubled else 10, 20)])
    if second <= 100:
        yield "c", Reading(time_ms, banks=[BankSample("1", False, 5, 20)])


def guard(second, gpu, kind, *tiers):
    events = [DeviceEvent(kind, "guard", tier, gpu, text=f"{kind} {tier}") for tier in tiers]
    return Telemetry("live", "c1", "n1", 2, second, [Reading(T + 1000 * second, events=events)])


def step(second, revision, state):
    return Action(
        "live", "s", revision, T + 1000 * second, "c1", "ecn_window", "leaf/leaf1", "30-65", "55-90",
        "pauses", "approve", state, T,
    )  # fmt: skip


RECORDS = [
    *(Decision("live", n, Command(f"k{n}", T, "me", "inventory", "", part))
      for n, part in enumerate(pack(PLAN))),
    *(
        Telemetry("live", "c1", source, 1, second, [reading])
        for second in range(0, END + 1, 10)
        for source, reading in readings(second)
    ),
    guard(10, "hot", "guard", 3),
    guard(20, "hot", "guard", 2),
    guard(30, "hot", "guard_escalation", 2),
    guard(40, "cooled", "guard", 1),
    guard(50, "cooled", "guard", 2, 1, 0),
    guard(60, "warming", "guard_forecast", 1),
    incident(
        "flood", 0, time_ms=T + 420_000, cause="congestion", culprit="nic/n2/mlx1",
        evidence=[Evidence("nic/n2/mlx1", "sending_pauses", "critical", T, True, "")],
    ),
    step(400, 1, "proposed"),
    step(500, 2, "done"),
]  # fmt: skip


@pytest.fixture(scope="module")
def client(serving, empty_history, tmp_path_factory):
    folder = shutil.copytree(empty_history, tmp_path_factory.mktemp("fabric") / "data", symlinks=True)
    with History.open(HistoryConfig(), folder) as history, serving() as (client, backend):
        history.load("test", 0, len(RECORDS), RECORDS)
        history.flush()
        backend.attach(history)
        backend.clock_ms = lambda: T + 1000 * END
        yield client


def values(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def test_traffic_adds_up_by_rail_leaf_spine_and_stripe(client):
    fabric = get(client, "fabric", at=at(CALM))
    assert values(fabric["rails"], "rail", "sent_gigabits", "cnps_per_second") == [
        ("0", 200, 14),
        ("1", 200, 14),
    ]
    assert values(fabric["leaves"], "from_hosts_gigabits", "to_spines_gigabits") == [(200, 60)] * 2
    assert values(fabric["spines"], "name", "from_leaves_gigabits", "to_leaves_gigabits") == [
        ("spine", 120, None)
    ]
    assert values(fabric["stripes"], "sent_gigabits", "within_gigabits", "between_gigabits") == [
        (400, 280, 120)
    ]
    assert (fabric["pause_senders"], fabric["incidents"], fabric["last_sample"]) == ([], [], at(CALM))
    assert values([fabric["intent"]], "cables", "cables_confirmed", "sessions_established", "differing") == [
        (8, 6, 2, 0)
    ]


def test_it_says_where_pause_frames_start_and_what_differs_from_intent(client):
    fabric = get(client, "fabric")
    assert values(fabric["pause_senders"], "device", "switch", "frames_per_second", "starts") == [
        ("nic/n2/mlx1", "leaf1", 500, True),
        ("leaf/leaf1", "leaf1", 200, False),
    ]
    shown = ("incidents", "buffer_percent", "pauses_sent_per_second", "pauses_received_per_second")
    assert values(fabric["leaves"], *shown) == [([], 10, 0, 0), (["flood"], 97, 200, 500)]
    assert values(fabric["rails"], *shown)[1] == (["flood"], 97, 500, 200)
    assert values(fabric["uplinks"], "leaf", "state") == [("leaf0", "down"), ("leaf1", "ok")]
    miscabled, session = fabric["intent"]["differences"]
    assert (miscabled["kind"], miscabled["switch"], miscabled["port"]) == ("miscabled", "leaf0", "n2")
    assert "<script>" in miscabled["text"]
    assert (session["kind"], session["switch"], session["port"]) == ("bgp_down", "leaf0", "10.0.0.1")


def test_a_switch_lists_its_ports_with_their_far_ends(client):
    ports = get(client, "fabric/switches/leaf1")["ports"]
    assert values(ports, "port", "far_end", "received_gigabits", "pauses_received_per_second") == [
        ("n1", "nic/n1/mlx1", 100, 0),
        ("n2", "nic/n2/mlx1", 100, 500),
        ("up", "spine/spine", None, None),
    ]
    assert client.get("/api/v1/fabric/switches/none").status_code == 404


def test_a_reset_counter_gives_no_rate_and_old_samples_say_how_old(client):
    assert values(get(client, "fabric", at=at(470))["rails"], "measured", "sent_gigabits") == [
        (1, 100),
        (2, 200),
    ]
    late = get(client, "fabric", at=at(END + 300))
    assert (late["last_sample"], late["rails"][1]["sent_gigabits"]) == (at(END), 200)
    gone = get(client, "fabric", at=at(86_400))
    assert (gone["last_sample"], gone["rails"][1]["sent_gigabits"]) == (None, None)


def test_banks_show_their_load_their_headroom_and_their_silence(client):
    shown = ("feed", "state", "load_percent", "failover_percent")
    assert column(client, "banks", *shown, at=at(CALM)) == [
        ("a/1", "no_headroom", 60, 110),
        ("a/2", "ok", 25, 50),
        ("b/1", "no_headroom", 50, 110),
        ("c/1", "ok", 25, 50),
    ]
    assert column(client, "banks", *shown, rack="r1") == [
        ("a/1", "tripped", 0, 90),
        ("a/2", "ok", 25, None),
        ("b/1", "overloaded", 90, 90),
        ("c/1", "unknown", 25, None),
    ]
    assert column(client, "banks", "feed", rack="r2") == []


def test_the_guard_lists_tiers_and_forgets_what_cooled_long_ago(client):
    assert column(client, "guard", "gpu", "tier", "highest_tier", "escalated", "text") == [
        ("hot", 2, 3, True, "guard_escalation 2"),
        ("cooled", 0, 2, False, "guard 0"),
        ("warming", 0, 0, False, "guard_forecast 1"),
    ]
    assert column(client, "guard", "gpu", "tier", at=at(15)) == [("hot", 3)]
    assert column(client, "guard", "gpu", "highest_tier", "escalated", at=at(200_000)) == [("hot", 2, False)]


@pytest.mark.parametrize("hours", [0.2, 12, 24 * 30])
def test_a_trace_keeps_the_one_hot_sample_among_more_gpus_than_it_shows(client, hours):
    since = at(END - int(hours * 3600))
    trace = get(client, "traces", metric="gpu_temperature", device="rack/r1", since=since)
    peaks = {line["name"]: max(filter(None, line["values"])) for line in trace["lines"]}
    assert (trace["parts"], len(peaks), peaks.pop("n2 GPU 9"), set(peaks.values())) == (20, 16, 95, {60})


def test_a_trace_of_a_counter_has_holes_at_resets_and_gaps(client):
    reset, gap = get(client, "traces", metric="nic_sent", device="leaf/leaf0", since=at(0))["lines"]
    assert (reset["device"], gap["device"]) == ("nic/n1/mlx0", "nic/n2/mlx0")
    for line, holes in ((reset, [0, 450]), (gap, [0, 150, 200])):
        points = dict(zip(line["times_ms"], line["values"], strict=True))
        assert [(time_ms - T) // 1000 for time_ms, value in points.items() if value is None] == holes
        assert set(points.values()) == {None, 100}


def test_a_trace_finds_the_parts_of_a_device_or_refuses_it(client):
    def names(metric, device):
        return [
            line["name"] for line in get(client, "traces", metric=metric, device=device, since=at(0))["lines"]
        ]

    assert names("bank_current", "breaker/a/1") == ["a/1", "b/1"]
    assert names("port_buffer", "nic/n2/mlx1") == ["n1"]
    assert names("nic_cnps", "nic/n2/mlx1") == ["mlx0", "mlx1"]
    assert names("gpu_temperature", f"host/{ODD}") == names("part_temperature", "rack/r1") == []
    for bad in ({"device": "gpu/x"}, {"metric": "x"}, {"since": at(END + 1)}):
        asked = {"metric": "nic_cnps", "device": "host/n1", "since": at(0)} | bad
        assert client.get("/api/v1/traces", params=asked).status_code == 422


def test_an_action_has_a_past(client):
    assert column(client, "actions", "state", at=at(450)) == ["proposed"]
    assert column(client, "actions", "state", state="proposed") == []
    words = "ECN window of leaf1 from 55-90 to 30-65 %"
    assert column(client, "actions/s/revisions", "state", "summary") == [("proposed", words), ("done", words)]
