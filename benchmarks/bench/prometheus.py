"""Prometheus's side: an exporter for each host on loopback, and a server with the equivalent rules."""

import asyncio
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
import numpy as np
import psutil

from benchmarks.bench.fleet import GPUS_PER_HOST, Columns, Fleet, Shape
from benchmarks.harness import in_background, metrics, scratch, started, wait_until
from infra.kafka.broker import free_port
from racksense.config.rules import Thresholds

_SERIES_OF_A_SCRAPE = 5  # `up` and the four that describe the scrape
_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/plain; version=0.0.4\r\nContent-Length: %d\r\n\r\n"


class Pages:
    """Each host's samples in the text format, with the labels that dcgm-exporter gives them."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._templates: dict[int, bytes] = {}
        self.advance()

    def advance(self) -> None:
        columns: Columns = self._fleet.advance()
        self.fields = list(columns)
        by_field = np.array(list(columns.values()), float).reshape(len(columns), -1, GPUS_PER_HOST)
        self._values = by_field.transpose(1, 0, 2).reshape(len(self._fleet.hosts), -1)

    def page(self, host: int) -> bytes:
        if host not in self._templates:
            labels = [self._labels(host, index) for index in range(GPUS_PER_HOST)]
            lines = (f"gpu_{field}{{{each}}} %.15g\n" for field in self.fields for each in labels)
            self._templates[host] = "".join(lines).encode()
        return self._templates[host] % tuple(self._values[host].tolist())

    def _labels(self, host: int, index: int) -> str:
        return (
            f'gpu="{index}",UUID="{self._fleet.ids[host * GPUS_PER_HOST + index]}",'
            f'pci_bus_id="00000000:{0x18 + 0x10 * index:02X}:00.0",device="nvidia{index}",'
            f'modelName="NVIDIA H100 80GB HBM3",Hostname="{self._fleet.hosts[host]}"'
        )


@contextmanager
def exporters(shape: Shape) -> Iterator[int]:
    """The port on which /N is host N's exporter."""
    port = free_port()
    with in_background(_export, shape, port):
        yield port


def _export(shape: Shape, port: int) -> None:
    pages = Pages(Fleet(shape))

    class Scrapes(asyncio.Protocol):
        def connection_made(self, transport: asyncio.Transport) -> None:
            self._transport, self._request = transport, b""

        def data_received(self, data: bytes) -> None:
            self._request += data
            if self._request.endswith(b"\r\n\r\n"):
                page, self._request = pages.page(int(self._request.split()[1][1:])), b""
                self._transport.write(_HEAD % len(page) + page)

    async def serve() -> None:
        await asyncio.get_running_loop().create_server(Scrapes, "127.0.0.1", port, backlog=4096)
        due = time.monotonic()
        while True:
            due += shape.interval_seconds
            await asyncio.sleep(due - time.monotonic())
            pages.advance()

    asyncio.run(serve())


@dataclass
class Prometheus:
    process: psutil.Process
    port: int

    def gpu_samples(self, fields: int) -> float:
        """How many it has stored, so that a scrape that it missed does not make it look cheaper."""
        name = "prometheus_tsdb_head_samples_appended_total"
        appended = sum(each.value for each in metrics(self.port) if each.name == name)
        return appended / (fields + _SERIES_OF_A_SCRAPE / GPUS_PER_HOST)

    def faults(self) -> set[tuple[str, str]]:
        answer = httpx.get(f"http://127.0.0.1:{self.port}/api/v1/alerts", timeout=60, trust_env=False).json()
        firing = (alert["labels"] for alert in answer["data"]["alerts"] if alert["state"] == "firing")
        return {(labels["UUID"], labels["alertname"]) for labels in firing}


@contextmanager
def prometheus(shape: Shape, exporters_port: int, rules: Thresholds) -> Iterator[Prometheus]:
    """It scrapes the first `shape.gpus` GPUs, and evaluates its rules once for each sample."""
    targets = [
        {
            "targets": [f"127.0.0.1:{exporters_port}"],
            "labels": {"__metrics_path__": f"/{n}", "instance": f"n{n}"},
        }
        for n in range(shape.gpus // GPUS_PER_HOST)
    ]
    config = {
        "global": dict.fromkeys(("scrape_interval", "evaluation_interval"), f"{shape.interval_seconds}s"),
        "rule_files": ["rules.yml"],
        "scrape_configs": [{"job_name": "gpus", "static_configs": targets}],
    }
    port = free_port()
    with scratch() as folder:
        (folder / "prometheus.yml").write_text(json.dumps(config))
        (folder / "rules.yml").write_text(json.dumps({"groups": [{"name": "gpus", "rules": _alerts(rules)}]}))
        line = [
            "prometheus",
            f"--config.file={folder}/prometheus.yml",
            f"--storage.tsdb.path={folder}/data",
            f"--web.listen-address=127.0.0.1:{port}",
        ]
        with started(line, folder / "prometheus.log") as process:
            wait_until(lambda: metrics(port), 60)
            yield Prometheus(process, port)


def _alerts(rules: Thresholds) -> list[dict[str, object]]:
    """The eight rules behind `warning` and `critical`, each named for racksense's reason."""

    def alert(name: str, severity: str, expression: str, seconds: float = 0) -> dict[str, object]:
        return {"alert": name, "expr": expression, "for": f"{seconds:.0f}s", "labels": {"severity": severity}}

    def heat(severity: str) -> dict[str, object]:
        celsius, seconds = (
            getattr(rules, f"temperature_{severity}_{unit}") for unit in ("celsius", "seconds")
        )
        return alert("temperature", severity, f"gpu_temperature_celsius >= {celsius}", seconds)

    def violation(kind: str, severity: str) -> dict[str, object]:
        rise = f"increase(gpu_{kind}_violation_ns[{rules.violation_window_seconds:.0f}s])"
        seconds = getattr(rules, f"{kind}_violation_{severity}_seconds")
        return alert(f"{kind}_violation", severity, f"{rise} >= {seconds * 1e9}")

    return [
        heat("warning"),
        heat("critical"),
        alert("ecc_sbe", "warning", f"increase(gpu_ecc_sbe_volatile[{rules.sbe_window_seconds:.0f}s]) > 0"),
        alert("ecc_dbe", "critical", "gpu_ecc_dbe_volatile > 0"),
        violation("thermal", "warning"),
        violation("thermal", "critical"),
        violation("power", "warning"),
        violation("reliability", "critical"),
    ]
