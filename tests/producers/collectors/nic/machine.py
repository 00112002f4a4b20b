"""A made-up sysfs, and a kernel that answers the ethtool ioctl."""

import ctypes
import errno
import os
import struct
from xml.etree import ElementTree


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{content}\n")


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))


class Machine:
    def __init__(self, root):
        self.root = root
        self.statistics = {}  # by interface

    def pci(self, route, kind="0x020700", vendor="0x15b3", numa_node=-1):
        folder = self.root / "devices" / route
        write(folder, {"class": kind, "vendor": vendor, "numa_node": numa_node})
        link(self.root / "bus/pci/devices" / folder.name, folder)
        return folder

    def gpu(self, route, numa_node=-1):
        return self.pci(route, "0x030200", "0x10de", numa_node)

    def nic(self, name, function, files=(), ports=1):
        """Returns the folder of its first port."""
        folder = function / "infiniband" / name
        for port in range(1, ports + 1):
            write(folder / f"ports/{port}", {"state": "4: ACTIVE", "link_layer": "Ethernet", **dict(files)})
        link(folder / "device", function)
        link(self.root / "class/infiniband" / name, folder)
        return folder / "ports/1"

    def interface(self, name, function, statistics, **files):
        write(function / "net" / name, {"dev_port": 0} | files)
        link(function / "net" / name / "device", function)
        self.statistics[name] = statistics
        return function / "net" / name

    def from_nccl(self, path):
        """Returns the GPUs under each NIC's bridge. NICs are numbered against the order of the bus."""
        expected = {}
        for cpu in ElementTree.parse(path).iter("cpu"):
            node = int(cpu.get("numaid"))
            for bridge in cpu.findall("pci"):
                route = f"pci0000:{node:02x}/{bridge.get('busid')}"
                gpus = [part.get("busid") for part in bridge if part.get("class").startswith("0x0302")]
                for part in bridge:
                    if (address := part.get("busid")) in gpus:
                        self.gpu(f"{route}/{address}", node)
                    else:
                        name = f"mlx5_{7 - len(expected)}"
                        self.nic(name, self.pci(f"{route}/{address}", numa_node=node))
                        expected[name] = address, sorted(gpus)
        return expected

    def ioctl(self, handle, operation, request):
        assert operation == 0x8946 and len(request) >= 40
        name, address = struct.unpack_from("16sP", request)
        statistics = self.statistics.get(name.rstrip(b"\0").decode())
        if statistics is None:
            raise OSError(errno.ENODEV, "No such device")
        command, string_set = struct.unpack("II", ctypes.string_at(address, 8))
        if command == 0x1D:
            answer = struct.pack(f"II{len(statistics)}Q", command, len(statistics), *statistics.values())
        else:
            assert (command, string_set) == (0x1B, 1)
            answer = struct.pack("III", command, 1, len(statistics))
            answer += b"".join(name.encode().ljust(32, b"\0") for name in statistics)
        ctypes.memmove(address, answer, len(answer))
