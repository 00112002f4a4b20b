from racksense.processors.pipeline import Pipeline
from racksense.schemas.control import Command
from racksense.schemas.findings import Status
from racksense.schemas.telemetry import LIVE, Tick
from tests.timeline import Timeline, ms, seconds


def test_the_configured_grace_counts_though_the_first_tick_came_before_the_rules():
    rules = Command("k", ms(0), "test", "rules", value='{"outage_grace_seconds": 5}')
    inputs = [Tick(LIVE, ms(0)), rules, *Timeline().gpu(0, 1).records(LIVE)]
    inputs += [Tick(LIVE, ms(at)) for at in range(1, 200)]
    pipeline = Pipeline()
    statuses = [each for record in inputs for each in pipeline.feed(record) if isinstance(each, Status)]
    assert (statuses[-1].status, seconds(statuses[-1]) < 100) == ("agent_missing", True)
