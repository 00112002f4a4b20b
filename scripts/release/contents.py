"""What a sample holds, in a form that the script writes down and the tests compare."""

import hashlib
import json

from nacl.signing import SigningKey

from racksense.sinks.history import History
from scripts.release.surface import Surface

PASSKEY = SigningKey(bytes(32))


def digests(history: History, views: Surface) -> dict[str, str]:
    """Of each view's rows, in those columns alone."""
    found = {}
    for view, columns in views.items():
        names = ", ".join(f"`{column.partition(':')[0]}`" for column in columns)
        rows = history.query_rows(f"SELECT {names} FROM {view}")
        lines = sorted(json.dumps(list(row.values()), default=str) for row in rows)
        found[view] = f"{len(rows)} rows, {hashlib.sha256(''.join(lines).encode()).hexdigest()[:16]}"
    return found
