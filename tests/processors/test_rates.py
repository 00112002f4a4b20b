from hypothesis import given
from hypothesis import strategies as st

from racksense.processors.detection.rates import Rates

NAMES = ("a", "b", "c")
RISES = st.sampled_from([0, 0, 7, 7, 7, 1000, None, -5])


@given(st.lists(st.tuples(st.sampled_from([1000, 9000, 10_000]), st.tuples(RISES, RISES, RISES))))
def test_each_counter_has_the_rate_that_it_would_have_alone(readings):
    rates, counts, time_ms = Rates(), dict.fromkeys(NAMES, 100), 10**12
    marks, expected = {}, {}
    for interval_ms, rises in readings:
        time_ms += interval_ms
        values = {
            name: counts[name] + rise for name, rise in zip(NAMES, rises, strict=True) if rise is not None
        }
        counts |= values
        for name, value in values.items():
            if name not in marks or value < marks[name][0]:
                expected.pop(name, None)
            elif time_ms - marks[name][1] >= 9000:
                expected[name] = (value - marks[name][0]) * 1000 / (time_ms - marks[name][1])
            else:
                continue
            marks[name] = value, time_ms
        rates.follow(NAMES, tuple(map(values.get, NAMES)), time_ms)
        assert rates.per_second == expected
        assert rates.marked_ms == max((ms for _, ms in marks.values()), default=0)
