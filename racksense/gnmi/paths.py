"""gNMI paths, and their text form: `origin:/interfaces/interface[name=et-0/0/1]/state`."""

import re
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from racksense.errors import InputError

MAX_DEPTH = 32

_ORIGIN = re.compile(r"([\w.-]+):(?=/)")
_KEY = re.compile(r"\[([^\[\]=/]+)=((?:[^\]\\]|\\.)*)\]", re.DOTALL)
_ELEMENT = re.compile(rf"/([^/\[\]]+)((?:{_KEY.pattern})*)", re.DOTALL)


class Element(NamedTuple):
    name: str
    keys: Mapping[str, str] = {}


Path: TypeAlias = tuple[Element, ...]


def parse_path(text: str) -> tuple[str, Path]:
    """The origin, which may be empty, and the path. In a key's value, a backslash escapes `]` and itself."""
    origin = _ORIGIN.match(text)
    position = origin.end() if origin else 0
    elements: list[Element] = []
    while not text or text[position:] not in ("", "/"):
        if not (match := _ELEMENT.match(text, position)) or len(elements) == MAX_DEPTH:
            raise InputError(f"{text[:200]!r} is not a gNMI path like /interfaces/interface[name=eth1]/state")
        keys = {key: re.sub(r"\\(.)", r"\1", value) for key, value in _KEY.findall(match[2])}
        elements.append(Element(match[1], keys))
        position = match.end()
    return origin[1] if origin else "", tuple(elements)


def path_text(path: Path) -> str:
    return "".join(f"/{name}{_keys_text(keys)}" for name, keys in path) or "/"


def without_module(name: str) -> str:
    """Switches differ in whether they write `openconfig-interfaces:interface` or `interface`."""
    return name.rpartition(":")[2]


def _keys_text(keys: Mapping[str, str]) -> str:
    escaped = {key: value.replace("\\", "\\\\").replace("]", "\\]") for key, value in keys.items()}
    return "".join(f"[{key}={value}]" for key, value in sorted(escaped.items()))
