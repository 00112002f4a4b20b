import pytest

from racksense.config import Config
from racksense.config.loading import validate
from racksense.errors import InputError
from tests.timeline import Timeline, during


def rule(**keys):
    return Timeline(custom=[{"name": "mine", **keys}])


def test_a_threshold_held_for_a_time():
    timeline = rule(metric="sm_clock_mhz", below=1000, for_seconds=60, severity="critical", advice="Look.")
    outcome = timeline.gpu(
        0, 900, sm_clock_mhz=lambda at: 900 if 20 <= at < 70 or 100 <= at < 300 else 1980
    ).play()
    assert outcome.story() == [
        (160, "open", "custom:mine", "gpu/A"),
        (600, "resolve", "custom:mine", "gpu/A"),
    ]
    assert (outcome.incidents[0].severity, outcome.incidents[0].advice) == ("critical", "Look.")
    assert outcome.statuses() == [(0, "active")]


def test_a_rise_within_a_window_ignores_the_first_value_and_a_reset():
    errors = lambda at: 5000 if at < 100 else 0 if at < 200 else min(at - 200, 100)  # noqa: E731
    outcome = (
        rule(metric="nvlink_errors", rise=50, within_seconds=120).gpu(0, 900, nvlink_errors=errors).play()
    )
    assert outcome.actions() == [(250, "open"), (680, "resolve")]


def test_a_share_of_a_window_on_a_hosts_metric():
    timeline = rule(metric="host.cpu_percent", above=90, share_percent=50, within_seconds=200)
    outcome = timeline.host(0, 300, cpu_percent=20).host(100, 300, cpu_percent=95).play()
    assert outcome.story() == [(200, "open", "custom:mine", "host/n01")]


def test_a_rule_keeps_to_its_scope():
    timeline = rule(metric="power_watts", above=600, host="n02")
    for gpu, host in (("A", "n01"), ("B", "n02")):
        timeline.gpu(0, 100, gpu, host, power_watts=during(50, 100, 650, 600))
    assert timeline.play().story() == [(50, "open", "custom:mine", "gpu/B")]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"metric": "power", "above": 1}, "gpu.power_watts"),
        ({"metric": "power_watts", "above": 1, "below": 2}, "give `above` or `below`"),
        ({"metric": "power_watts", "rise": 1}, "within_seconds"),
    ],
)
def test_a_bad_rule_says_what_is_allowed(keys, message):
    with pytest.raises(InputError, match=message):
        validate({"rules": {"custom": [{"name": "mine", **keys}]}}, Config, "config")
