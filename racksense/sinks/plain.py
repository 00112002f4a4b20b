"""Text from a device, made safe to hand to another system."""

import re

_CODE_TAG = re.compile(r"\[(\s*/?\s*code\b)(\s*\])?", re.IGNORECASE)


def line(text: str, length: int = 500) -> str:
    """One line, with no control characters and no [code] tag, within which ServiceNow renders HTML."""
    printable = "".join(character if character.isprintable() else " " for character in text[: 4 * length])
    return cut(_CODE_TAG.sub(r"(\1)", " ".join(printable.split())), length)


def field_value(text: str, length: int = 500) -> str:
    """A whole field's value, which neither a spreadsheet nor ServiceNow may take for something to run."""
    text = line(text, length)
    return cut("'" + text, length) if text.lower().startswith((*"=+-@", "javascript:")) else text


def units(text: str) -> int:
    """Length as Java counts it, which is never less than in characters."""
    return len(text.encode("utf-16-le")) // 2


def cut(text: str, length: int) -> str:
    if units(text) <= length:
        return text
    return text.encode("utf-16-le")[: 2 * (length - 1)].decode("utf-16-le", "ignore") + "…"
