import os
import shutil

import pytest


@pytest.fixture(scope="session")
def program():
    """The path of a program. Without it the test skips, or fails in CI."""

    def find(name):
        if (path := shutil.which(name)) is None:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")
        return path

    return find
