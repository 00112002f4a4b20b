import json
import socket
import stat

import pytest

from racksense import local_socket
from racksense.errors import InputError, RacksenseError
from racksense.local_socket import MAX_REQUEST_BYTES, SOCKET_NAME, NobodyListensError, ask, serve


def refuse(request):
    raise InputError("no such host")


HANDLERS = {"echo": lambda request: request, "refuse": refuse, "break": lambda request: 1 / 0}


@pytest.mark.parametrize("folder", ["data", "long-" * 40])
def test_only_the_owner_can_ask_and_only_while_it_serves(tmp_path, folder):
    data_dir = tmp_path / folder
    with pytest.raises(NobodyListensError):
        ask(data_dir, "echo", {})
    with serve(data_dir, HANDLERS):
        assert ask(data_dir, "echo", {"text": "é\n" * 100_000}) == {"text": "é\n" * 100_000}
        assert stat.S_IMODE((data_dir / SOCKET_NAME).stat().st_mode) == 0o600
    assert not list(data_dir.iterdir())


def test_errors_cross_with_their_exit_status(tmp_path):
    with serve(tmp_path, HANDLERS):
        for name, cause, status in [("refuse", "no such host", 2), ("break", "Zero", 1), ("sql", "'sql'", 1)]:
            with pytest.raises(RacksenseError, match=cause) as failure:
                ask(tmp_path, name, {})
            assert failure.value.exit_status == status
        with pytest.raises(InputError, match="larger than"):
            ask(tmp_path, "echo", {"text": "x" * MAX_REQUEST_BYTES})


def test_a_stale_socket_is_replaced_but_a_live_one_is_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(SOCKET_NAME)
    with pytest.raises(NobodyListensError):
        ask(tmp_path, "echo", {})
    with serve(tmp_path, HANDLERS):
        with pytest.raises(RacksenseError, match="another racksense process"), serve(tmp_path, {}):
            pass
        assert ask(tmp_path, "echo", {}) == {}


def test_a_long_list_is_cut_into_parts_that_each_fit_a_request():
    items = [f"{number}{'é' * 20_000}" for number in range(100)]
    parts = list(local_socket.in_requests(items))
    assert [item for part in parts for item in part] == items
    assert max(len(json.dumps(part)) for part in parts) < local_socket.MAX_REQUEST_BYTES
    assert list(local_socket.in_requests([])) == []
