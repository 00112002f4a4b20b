import shutil

from racksense.config.history import HistoryConfig
from racksense.schemas.control import Decision
from racksense.schemas.telemetry import Telemetry
from racksense.sinks.history import History
from tests.api.test_fabric_and_power import RECORDS, at, readings, values
from tests.api.test_reading import get

HOUR = 3600


def test_minutes_and_then_hours_answer_once_the_samples_are_gone(serving, empty_history, tmp_path):
    folder = shutil.copytree(empty_history, tmp_path / "data", symlinks=True)
    records = [record for record in RECORDS if isinstance(record, Decision)] + [
        Telemetry("live", "c1", source, 1, second, [reading])
        for second in range(0, 2 * HOUR, 30)
        for source, reading in readings(second)
        if source in ("n2", "leaf0", "leaf1")
    ]
    with History.open(HistoryConfig(), folder) as history, serving() as (client, backend):
        history.load("test", 0, len(records), records)
        history.flush()
        backend.attach(history)
        # The last row is the last that had ended by then.
        for expired, second, last_row in (("", HOUR + 310, HOUR + 240), ("_1m", 2 * HOUR + 30, HOUR)):
            for kind in ("nic", "port"):
                history.free_sql(f"TRUNCATE TABLE stored_{kind}_samples{expired}", write=True)
            fabric = get(client, "fabric", at=at(second))
            assert fabric["last_sample"] == at(last_row)
            shown = ("from_hosts_gigabits", "to_spines_gigabits", "pauses_received_per_second")
            assert values(fabric["leaves"], *shown, "buffer_percent") == [
                (100, 60, 0, 10),
                (100, 60, 500, 97),
            ]
            assert fabric["intent"]["cables_confirmed"] == 0
