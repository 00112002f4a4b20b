"""The socket on which PDUs' traps arrive."""

import logging
import socket
import time
from dataclasses import dataclass

from racksense.config.facility import TRAP_PORT, TrapsConfig, host_and_port
from racksense.errors import RacksenseError
from racksense.producers.collectors.pdus.collector import PduCollector
from racksense.producers.collectors.polling import event_loop, run_on_loop
from racksense.producers.sampler import Collector, Report

log = logging.getLogger(__name__)

MAX_TRAP_BYTES = 8192
# For each address. A trip comes with a trap for each of the outlets that it cut off.
TRAPS_AT_ONCE = 100
TRAPS_PER_SECOND = 2
_WARNING_GAP_SECONDS = 600


@dataclass
class _Allowance:
    left: float = TRAPS_AT_ONCE
    counted_at: float = 0

    def take(self, now: float) -> bool:
        self.left = min(self.left + (now - self.counted_at) * TRAPS_PER_SECOND, TRAPS_AT_ONCE)
        self.counted_at = now
        if self.left < 1:
            return False
        self.left -= 1
        return True


class TrapListener(Collector):
    """A collector only in that it starts and ends with the others: the PDUs' own collectors report."""

    name = "SNMP traps"

    def __init__(self, traps: TrapsConfig, pdus: list[PduCollector]) -> None:
        super().__init__(self.name)
        host, port = host_and_port(traps.listen, TRAP_PORT)
        self._socket = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
        try:
            self._socket.bind((host, port))
        except OSError as error:
            self._socket.close()
            hint = (
                "; a port below 1024 needs CAP_NET_BIND_SERVICE" if isinstance(error, PermissionError) else ""
            )
            raise RacksenseError(
                f"can't listen for traps on {traps.listen}: {error.strerror}{hint}"
            ) from None
        self._socket.setblocking(False)
        self._pdus = pdus
        self._allowances: dict[str, _Allowance] = {}
        self._warned_at: dict[str, float] = {}

    def start(self, report: Report) -> None:
        loop = event_loop()
        loop.call_soon_threadsafe(loop.add_reader, self._socket, self._receive)

    def close(self) -> None:
        run_on_loop(self._end())

    async def _end(self) -> None:
        event_loop().remove_reader(self._socket)
        self._socket.close()

    def _receive(self) -> None:
        try:
            datagram, address = self._socket.recvfrom(MAX_TRAP_BYTES)
        except OSError:
            return
        sender = address[0].removeprefix("::ffff:")
        # Nothing is decoded before these two checks.
        if not (pdus := [pdu for pdu in self._pdus if pdu.session.ip_address == sender]):
            self._warn(sender, "no configured PDU has that address")
        elif not self._allowances.setdefault(sender, _Allowance()).take(time.monotonic()):
            self._warn(sender, f"it sends more than {TRAPS_PER_SECOND} a second")
        else:
            self._deliver(sender, datagram, pdus)

    def _deliver(self, sender: str, datagram: bytes, pdus: list[PduCollector]) -> None:
        opened = [(pdu, trap) for pdu in pdus if (trap := pdu.session.open_trap(datagram)) is not None]
        if not opened:
            self._warn(sender, "it is not a v2c or v3 trap with that PDU's credentials")
        for pdu, trap in opened:
            # Of PDUs that share an address and credentials, only a poll can tell which one tripped.
            pdu.hear(trap if len(opened) == 1 else {})

    def _warn(self, sender: str, cause: str) -> None:
        now = time.monotonic()
        if cause not in self._warned_at or now - self._warned_at[cause] > _WARNING_GAP_SECONDS:
            self._warned_at[cause] = now
            log.warning(
                "ignoring a trap from %s: %s. Others like it are not logged for a while", sender, cause
            )
