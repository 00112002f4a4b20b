"""The CPU that one answer of `/fabric` takes, embedded ClickHouse's included, on made-up counters.

python -m benchmarks.fabric
"""

import argparse
import sys
import time
from statistics import median
from typing import Any

from benchmarks import filling
from benchmarks.harness import scratch
from racksense.api.backend import Backend
from racksense.api.routes.fabric import show_fabric
from racksense.config import Config
from racksense.inventory import Link, Plan
from racksense.monitoring import Vitals
from racksense.queries.models import AtMoment
from racksense.sinks.history import History

_STEPS = 7  # of 10 s
_GIGABITS = 100
_NICS_IN_STRIPE = 8 * filling.HOSTS_IN_STRIPE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stripes", type=int, default=196, help=f"of {_NICS_IN_STRIPE} NICs each")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if options.stripes < 1 or options.repeats < 1:
        parser.error("--stripes and --repeats must be at least 1")
    nics, seconds = options.stripes * _NICS_IN_STRIPE, []
    with scratch() as folder:
        config, start = Config(data_dir=folder), int(time.time()) - _STEPS * 10
        with filling.writer(config) as client:
            _fill(client, nics, start)
        with History.open(config.history, folder) as history:
            filling.add_inventory(history, _plan(nics), start)
            for _ in range(options.repeats):
                backend = Backend(config, Vitals("history"), clock_ms=lambda: (start + _STEPS * 10) * 1000)
                backend.attach(history)
                backend.inventory()
                before = time.process_time()
                fabric = show_fabric(backend, AtMoment())
                seconds.append(time.process_time() - before)
    sent = sum(rail.sent_gigabits or 0 for rail in fabric.rails)
    up = sum(spine.from_leaves_gigabits or 0 for spine in fabric.spines)
    if {round(sent), round(up)} != {nics * _GIGABITS} or fabric.intent.cables_confirmed != 2 * nics:
        sys.exit(f"wrong: {sent} Gb/s sent, {up} up, {fabric.intent.cables_confirmed} cables confirmed")
    each = ", ".join(f"{one:.2f}" for one in seconds)
    print(f"{nics:,} NICs and {2 * nics:,} ports: median {median(seconds):.2f} s of CPU ({each})")


def _plan(nics: int) -> Plan:
    """A leaf has an uplink for each of its NICs, each to another spine."""
    hosts = tuple(map(filling.host, range(nics // 8)))
    links = (
        Link(str(nic.leaf), f"spine{place}", f"et-0/1/{place}")
        for number, host in enumerate(hosts)
        for place in [number % filling.HOSTS_IN_STRIPE]
        for nic in host.nics
    )
    return Plan(hosts, tuple(links))


def _fill(client: Any, nics: int, start_seconds: int) -> None:
    """Only leaves report their ports. The names are those of `filling.host` and `_plan`."""
    columns = "run, time, cluster, link_up, sent_bytes, received_bytes, drops, link_errors, ecn_marks"
    columns += ", pause_frames_sent, pause_frames_received, loaded"
    select = f"""
        WITH number % {_STEPS} * 10 AS second, intDiv(number, {_STEPS}) % {nics} AS n,
            number >= {_STEPS * nics} AS is_uplink, intDiv(n, 8) % {filling.HOSTS_IN_STRIPE} AS place,
            concat('n', leftPad(toString(intDiv(n, 8)), 5, '0')) AS its_host,
            concat('mlx5_', n % 8) AS its_nic, second * {_GIGABITS * 125_000_000} AS bytes
        SELECT 'live', toDateTime({start_seconds} + second), '{filling.CLUSTER}', true, bytes, bytes, 0, 0,
            second * (n % 5), 0, 0, now()"""
    client.command(f"""
        INSERT INTO stored_nic_samples ({columns}, host, nic, cnps_handled, out_of_sequence)
        {select}, its_host, its_nic, second, 0 FROM numbers({_STEPS * nics})""")
    client.command(f"""
        INSERT INTO stored_port_samples ({columns}, switch, port, neighbour, neighbour_port, buffer_percent)
        {select}, concat('leaf', intDiv(n, {_NICS_IN_STRIPE}) + 1, '-', n % 8),
            concat('et-0/', is_uplink, '/', place), if(is_uplink, concat('spine', place), its_host),
            if(is_uplink, NULL, its_nic), n % 40
        FROM numbers({2 * _STEPS * nics})""")


if __name__ == "__main__":
    main()
