import shutil

import pytest

from racksense.config.history import HistoryConfig
from racksense.sinks.history import History


@pytest.fixture(scope="session")
def migrated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("migrated")
    History.open(HistoryConfig(), folder).close()
    return folder


@pytest.fixture
def data_dir(migrated, tmp_path):
    """An empty history. Copying one is quicker than migrating."""
    return shutil.copytree(migrated, tmp_path / "data", symlinks=True)


@pytest.fixture
def history(data_dir):
    with History.open(HistoryConfig(), data_dir) as history:
        yield history
