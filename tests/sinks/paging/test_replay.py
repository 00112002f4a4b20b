from racksense.cli import main
from tests.scenarios import write_recording
from tests.sinks.paging.hook import Hook
from tests.timeline import Timeline, during


def test_a_replay_pages_only_when_asked(tmp_path, monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", "s3cret")
    timeline = Timeline().gpu(0, 600, temperature_celsius=during(0, 600, 88, 0))
    recording, config = write_recording(timeline, tmp_path / "r.avro"), tmp_path / "config.toml"
    with Hook() as hook:
        config.write_text(f'[[paging.webhooks]]\nname = "a"\nurl = "{hook.url}"\nsecret.env = "HOOK_SECRET"')
        command = ["replay", str(recording), "--config", str(config)]
        assert main(command) == 0
        assert hook.requests == []
        assert main([*command, "--deliver"]) == 0
        assert hook.bodies[0]["incident"]["cause"] == "gpu_overheat"
