from racksense.times import iso
from tests.scenarios import write_recording
from tests.timeline import Timeline, during, ms


def config(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def test_it_shows_what_is_added_removed_and_changed_and_counts_the_rest(cli, tmp_path):
    timeline = Timeline().gpu(0, 900, "A", "n01", temperature_celsius=during(0, 300, 86, 60))
    timeline.gpu(0, 900, "B", "n02", temperature_celsius=during(100, 400, 89, 60))
    timeline.gpu(0, 900, "C", "n03", ecc_sbe_volatile=during(500, 900, 50, 0))
    timeline.gpu(0, 900, "D", "n04", ecc_dbe_volatile=1)
    recording = write_recording(timeline, tmp_path / "r.avro")
    rules = "temperature_warning_celsius = 87\ntemperature_critical_celsius = 88\nsbe_incident_count = 10"
    candidate = config(tmp_path, "new.toml", f"[rules]\n{rules}")

    done = cli("backtest", recording, "--against", candidate, "--json")
    assert [
        (line["verdict"], (line["current"] or line["candidate"])["culprit"], line["differences"])
        for line in done.objects
    ] == [
        ("removed", "gpu/A", []),
        ("changed", "gpu/B", ["severity", "priority", "opened"]),
        ("added", "gpu/C", []),
    ]
    assert done.objects[1]["candidate"]["opened"] == iso(ms(220))
    assert "3 now, 3 with the candidate; 1 added, 1 removed, 1 changed, 1 same" in done.err
    assert "severity warning -> critical" in cli("backtest", recording, "--against", candidate).out
    assert cli("backtest", recording, "--config", candidate, "--against", candidate, "--json").objects == []


def test_stored_history_is_judged_by_its_recorded_rules(cli, stored, tmp_path):
    asked = ("backtest", "--data-dir", stored.folder, "--from", iso(ms(0)), "--run", "night", "--json")
    defaults = cli(*asked, "--against", config(tmp_path, "empty.toml", "")).objects
    assert [(line["verdict"], line["current"]["culprit"]) for line in defaults] == [("removed", "gpu/A")]


def test_an_incident_that_falls_apart_is_paired_with_one_of_its_pieces(cli, tmp_path):
    timeline = Timeline().gpu(0, 100, "A", "n01").gpu(0, 100, "B", "n02").gpu(0, 400, "C", "n03")
    candidate = config(tmp_path, "new.toml", "[rules]\nshared_cause_percent = 90")
    lines = cli("backtest", write_recording(timeline, tmp_path / "r.avro"), "--against", candidate, "--json")
    assert [(line["verdict"], line["differences"]) for line in lines.objects] == [
        ("changed", ["culprit", "priority", "opened"]),  # One host's silence waits longer than a cluster's.
        ("added", []),
    ]


def test_it_needs_files_or_a_range_but_not_both(cli, tmp_path):
    candidate = config(tmp_path, "new.toml", "")
    assert "give recordings" in cli("backtest", "--against", candidate, status=2).err
    assert "not for files" in cli("backtest", "a", "--from", "1h", "--against", candidate, status=2).err
