"""One GPU's last Xid, from the none, one or several series that the exporter has for it."""

from collections.abc import Set

# A series that is back sooner was only missed. One that stays away was blanked by a reset or reboot.
_BLANKED_MS = 5 * 60_000


class XidGauge:
    """Newer exporters have no series until the first Xid, and then one for each `err_code`.

    Prometheus shows an old code's series beside the new one for a while, so the one that began last holds.
    """

    __slots__ = ("_absent_since_ms", "_codes", "_first_ms", "_last", "inherited")

    def __init__(self) -> None:
        self.inherited = 0  # The code at first sight. It may be months old.
        self._first_ms: int | None = None
        self._absent_since_ms: int | None = None
        self._codes: Set[int] = frozenset()
        self._last = 0

    def follow(self, time_ms: int, codes: Set[int]) -> int | None:
        """The gauge's value at a moment when the GPU reported, with the codes that its series then had."""
        self._first_ms = self._first_ms or time_ms
        if not codes:
            self._absent_since_ms = self._absent_since_ms or time_ms
            if self._last and time_ms - self._absent_since_ms < _BLANKED_MS:
                return None
            self._codes, self._last = codes, 0
            return 0
        if new := codes - self._codes:
            self._last = max(new)
        elif codes == {0}:
            self._last = 0
        if time_ms == self._first_ms:
            self.inherited = self._last
        self._codes, self._absent_since_ms = codes, None
        return self._last
