import json
import lzma
from pathlib import Path

import pytest

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/surface.json"))
assert RELEASES, "tests/released/ has no release, so nothing would be checked"


@pytest.fixture(scope="session", params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture(scope="session")
def contents(release):
    """What that release said its samples hold."""
    return json.loads(lzma.decompress((release / "contents.json.xz").read_bytes()))
