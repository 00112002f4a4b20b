"""Notifications that were saved as JSON: gnmic's events, and SubscribeResponses in protobuf's mapping."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from google.protobuf.json_format import ParseDict, ParseError
from pygnmi.spec.v080 import gnmi_pb2

from racksense.errors import InputError
from racksense.gnmi.messages import Notification, read_notification
from racksense.gnmi.paths import Element, Path, parse_path, without_module

MAX_TAGS = 64
_MAX_PATH_CHARACTERS = 1000


def notification_in(record: dict[str, Any]) -> Notification | None:
    """None for a record that is sound but tells nothing. Raises ValueError with the reason."""
    if "values" in record or "deletes" in record:
        return _of_event(record)
    if "update" in record:
        try:
            message = ParseDict(record["update"], gnmi_pb2.Notification(), ignore_unknown_fields=True)
        except (ParseError, TypeError, AttributeError, ValueError, OverflowError, SystemError):
            raise ValueError("its update is not a gNMI notification") from None
        return read_notification(message)
    if record.keys() & {"syncResponse", "sync_response", "sync-response", "tags"}:
        return None
    raise ValueError("it is neither a gnmic event nor a SubscribeResponse")


def _of_event(event: dict[str, Any]) -> Notification:
    tags, values, deletes = event.get("tags") or {}, event.get("values") or {}, event.get("deletes") or []
    if not (isinstance(tags, dict) and isinstance(values, dict) and isinstance(deletes, list)):
        raise ValueError("its tags, values or deletes are malformed")
    if len(tags) > MAX_TAGS:
        raise ValueError(f"it has more than {MAX_TAGS} tags")
    if not re.fullmatch(r"[0-9]{1,20}", time := str(event.get("timestamp"))):
        raise ValueError("it has no timestamp")
    keys = _Keys({tag: value for tag, value in tags.items() if isinstance(value, str)})
    return Notification(
        int(time),
        [(keys.put_back(text), value) for text, value in values.items()],
        [path for text in deletes if isinstance(text, str) and (path := keys.put_back(text))],
        keys.tags.get("source") or keys.tags.get("target", ""),
    )


class _Keys:
    """gnmic moves the keys of a path into tags named ELEMENT_KEY, or KEY for a nameless element's."""

    def __init__(self, tags: dict[str, str]) -> None:
        self.tags = tags
        self._by_element: dict[str, dict[str, str]] = {}

    def put_back(self, text: str) -> Path:
        path = _path(text) if len(text) <= _MAX_PATH_CHARACTERS else ()
        return tuple([Element(name, keys or self._of(name)) for name, keys in path])

    def _of(self, element: str) -> dict[str, str]:
        if element not in self._by_element:
            start = f"{element}_"
            own = {
                tag.removeprefix(start): value for tag, value in self.tags.items() if tag.startswith(start)
            }
            self._by_element[element] = self.tags | own
        return self._by_element[element]


@lru_cache(4096)
def _path(text: str) -> Path:
    """Empty for what is no path."""
    with suppress(InputError):
        _, path = parse_path(text if text.startswith("/") or ":/" in text else f"/{text}")
        return tuple(Element(without_module(name), keys) for name, keys in path)
    return ()
