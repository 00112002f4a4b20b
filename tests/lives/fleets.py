"""Timelines of whole hosts and fleets, sampled once a minute."""

from racksense.schemas.telemetry import DeviceEvent, GpuInfo
from tests.timeline import Timeline

MINUTE, HOUR, DAY = 60, 3600, 86_400


def address(index):
    return f"0000:{index + 1:02}:00.0"


def xid(code, index=0, **more):
    return DeviceEvent("xid", "kernel", code, pci_address=address(index), **more)


def boot():
    return DeviceEvent("boot", "kernel")


def within(spans, inside, outside):
    return lambda at: inside if any(start <= at < end for start, end in spans) else outside


class Hosts(Timeline):
    def run(self, host, spans, gpus=1, every=MINUTE, prefix=None, each=lambda index: {}, **values):
        """The host reports in these spans. Its GPUs are HOST-INDEX, or else PREFIX-INDEX."""
        for start, end in spans:
            for index in range(gpus):
                own = {"info": GpuInfo(pci_address=address(index))} | values | each(index)
                self.gpu(start, end, f"{prefix or host}-{index}", host, every, index, **own)
        return self

    def fleet(self, hosts, until, dark=lambda number: [], **values):
        """Hosts n01 and on, each silent in the spans that `dark` gives for its number."""
        for number in range(1, hosts + 1):
            edges = [0, *(min(edge, until) for span in dark(number) for edge in span), until]
            self.run(f"n{number:02}", list(zip(edges[::2], edges[1::2], strict=True)), **values)
        return self.clock(until)

    def clock(self, until):
        """A healthy host in another cluster, so that time passes."""
        self.clusters["clock"] = "other"
        return self.run("clock", [(0, until)])


def openings(outcome):
    return [step for step in outcome.story() if step[1] in ("open", "reopen")]


def tickets(outcome):
    return len({incident.id for incident in outcome.incidents})


def still_open(outcome):
    latest = {incident.id: incident for incident in outcome.incidents}
    return sorted((each.cause, each.culprit) for each in latest.values() if each.action != "resolve")
