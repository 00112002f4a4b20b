from datetime import UTC, datetime, timedelta, timezone
from itertools import pairwise, takewhile

from hypothesis import given, settings
from hypothesis import strategies as st

from racksense.config.rules import Thresholds
from racksense.demo.sampling import FAULT_SECONDS, QUIET_SECONDS, intervals
from racksense.demo.story import Story
from racksense.processors.detection.cadence import Cadence

zones = st.integers(-48, 56).map(lambda quarters: timezone(timedelta(minutes=15 * quarters)))
presents = st.builds(
    lambda seconds, zone: (datetime(2026, 3, 1, tzinfo=UTC) + timedelta(seconds=seconds)).astimezone(zone),
    st.integers(0, 86_400),
    zones,
)


def until(story, seconds):
    return list(takewhile(lambda each: each.start_seconds < seconds, story.injections()))


@settings(max_examples=40)
@given(presents)
def test_the_cooling_failed_just_after_two_in_the_last_night_that_is_over(present):
    story = Story(present, 24)
    (failure,) = [each for each in until(story, story.present_seconds) if each.kind == "cooling_failure"]
    moment = datetime.fromtimestamp(story.start_ms / 1000 + failure.start_seconds, present.tzinfo)
    assert (moment.hour, moment.minute) == (2, 4)
    assert timedelta(hours=1) < present - moment < timedelta(hours=26)


@settings(max_examples=40)
@given(presents, st.just(24) | st.integers(1, 24))
def test_faults_lie_apart_meet_load_and_keep_coming(present, hours):
    story = Story(present, hours)
    injections = until(story, story.present_seconds + 86_400)
    starts = [each.start_seconds for each in injections]
    assert starts == sorted(starts)
    assert starts[-1] >= story.present_seconds + 86_400 - 600
    assert all(later.start_seconds - one.end_seconds > 1800 for one, later in pairwise(story.spells))
    for gap in injections:
        if gap.kind == "idle" and not gap.target.startswith("s") and gap.start_seconds < gap.end_seconds:
            for spell in story.spells:
                assert gap.end_seconds < spell.start_seconds or gap.start_seconds > spell.end_seconds + 600


@settings(max_examples=40)
@given(presents, st.just(24) | st.integers(1, 24))
def test_a_day_takes_few_samples_and_none_of_them_is_overdue(present, hours):
    story, cadence, limits = Story(present, hours), Cadence(), Thresholds()
    cadence.follow(0, 0, QUIET_SECONDS * 1000, limits)
    elapsed = samples = 0
    for seconds in intervals(story.spells, story.present_seconds):
        assert seconds * 1000 <= cadence.limit_ms // 2
        if any(spell.start_seconds <= elapsed + seconds < spell.end_seconds for spell in story.spells):
            assert seconds <= FAULT_SECONDS
        elapsed, samples = elapsed + seconds, samples + 1
        cadence.follow(elapsed * 1000, 0, seconds * 1000, limits)
        if elapsed > story.present_seconds:
            break
    assert samples < 650
