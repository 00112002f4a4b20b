from racksense.backoff import backoff_seconds


def test_the_wait_doubles_up_to_the_longest_however_long_the_outage():
    assert [backoff_seconds(failures, 15) for failures in range(7)] == [0, 1, 2, 4, 8, 15, 15]
    assert [backoff_seconds(failures, 30, 0.5) for failures in (1, 2, 6, 7, 10**9)] == [0.5, 1, 16, 30, 30]
