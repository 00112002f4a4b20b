"""The disk under history, and two ways to make its writes really fail."""

import os
import resource
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.chaos.roles import Role

_FILE_BYTES = 512


class SmallDisk:
    """A tmpfs, filled with ballast. Writes fail with ENOSPC."""

    method = "a full tmpfs"

    def __init__(self, folder: Path) -> None:
        self._ballast = folder / "ballast"

    def fill(self, role: Role, spare_bytes: int) -> None:
        space = os.statvfs(self._ballast.parent)
        excess = space.f_bavail * space.f_frsize - spare_bytes
        # History's own writes race with this one.
        with suppress(OSError), self._ballast.open("ab") as file:
            if excess > 0:
                os.posix_fallocate(file.fileno(), file.tell(), excess)

    def free(self, role: Role) -> None:
        self._ballast.unlink(missing_ok=True)


class SizeLimit:
    """For those who may not mount. Writes fail with EFBIG."""

    method = "a limit on file size"

    def fill(self, role: Role, spare_bytes: int) -> None:
        self._limit(role, _FILE_BYTES)

    def free(self, role: Role) -> None:
        self._limit(role, resource.RLIM_INFINITY)

    def _limit(self, role: Role, size_bytes: int) -> None:
        if process := role.process:
            with suppress(ProcessLookupError):
                resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size_bytes, resource.RLIM_INFINITY))


@contextmanager
def history_disk(folder: Path, *, may_mount: bool) -> Iterator[SmallDisk | SizeLimit]:
    folder.mkdir(parents=True)
    mount = ["mount", "-t", "tmpfs", "-o", "size=256m,mode=700", "tmpfs", folder]
    if not may_mount or subprocess.run(mount, capture_output=True).returncode:
        yield SizeLimit()
        return
    try:
        yield SmallDisk(folder)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
