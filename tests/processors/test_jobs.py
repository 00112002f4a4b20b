"""What an incident says of the jobs that ran where and while it lasted."""

from racksense.inventory.patterns import generate
from racksense.processors.pipeline import Pipeline, PipelineState
from racksense.processors.state import dump_state, load_state
from racksense.producers.simulator import Fleet, Injection
from racksense.schemas.findings import Incident, Report
from racksense.schemas.jobs import Holder
from tests.jobs import effects, run_job
from tests.timeline import START_MS, Timeline, during, ms, seconds


def overheating(start=100, end=500, until=1200, every=10, hot=None, **others):
    """GPU A of n01 overheats, and its neighbour B does not."""
    timeline = Timeline().gpu(
        0, until, every=every, temperature_celsius=during(start, end, 95, 60), **hot or {}
    )
    return timeline.gpu(0, until, "B", index=1, every=every, **others).gpu(0, until, "C", "n02", every)


def test_only_a_failure_there_and_then_is_put_down_to_it():
    timeline = overheating()
    run_job(timeline, "before", "n01", 0, 60, "failed")
    run_job(timeline, "just-before", "n01", 0, 90, "failed")
    run_job(timeline, "done-just-before", "n01", 0, 90)
    run_job(timeline, "during", "n01 n02", 0, 400, "node_fail")
    run_job(timeline, "out-of-memory", "n01", 0, 400, "out_of_memory")
    run_job(timeline, "cancelled", "n01", 0, 400, "cancelled")
    run_job(timeline, "after", "n01", 0, 1100, "failed")
    run_job(timeline, "later", "n01", 1000)
    run_job(timeline, "elsewhere", "n02", 0, 400, "failed")
    last = timeline.play().incidents[-1]
    assert (last.action, last.affected_jobs) == ("resolve", 5)
    assert effects(last) == dict.fromkeys(["just-before", "during"], "failed") | dict.fromkeys(
        ["out-of-memory", "cancelled", "after"], "unknown"
    )


def test_a_job_whose_end_was_never_heard_of_is_not_named_for_ever():
    timeline = overheating()
    run_job(timeline, "stale", "n01", 0, known_until_ms=ms(50))
    assert not any(incident.jobs for incident in timeline.play().incidents)


def test_a_job_between_an_incident_s_two_lives_is_spared():
    timeline = Timeline().gpu(
        0, 3900, temperature_celsius=lambda at: 95 if at < 400 or 1500 <= at < 1900 else 60
    )
    run_job(timeline, "first", "n01", 0, 300, "failed")
    run_job(timeline, "between", "n01", 1000, 1400, "failed")
    run_job(timeline, "second", "n01", 1450, 1600)
    outcome = timeline.play()
    assert [action for _, action in outcome.actions()] == ["open", "resolve", "reopen", "resolve"]
    assert effects(outcome.incidents[-1]) == {"first": "failed", "second": "unknown"}


def test_congestion_slows_the_jobs_on_all_its_hosts_while_it_is_measured():
    plan = generate(stripes=2, hosts_per_stripe=10, rails=8)
    injections = [Injection("congestion", f"leaf1-{rail}", 60, 300) for rail in range(8)]
    timeline = Timeline().simulate(Fleet(0, START_MS, injections, plan=plan), 760).inventory(0, plan)
    for number in range(1, 21):
        run_job(timeline, str(number), f"n{number:02}", 0)
    run_job(timeline, "after", "n01", 500)
    last = timeline.play().incidents[-1]
    assert (last.action, last.affected_gpus, len(last.gpus)) == ("resolve", 80, 72)
    assert effects(last) == {str(number): "slowed" for number in range(1, 11)} | {"after": "unknown"}


def test_a_host_that_kills_job_after_job_makes_ever_fewer_notes():
    timeline = overheating(end=10**6, until=86_400, every=60)
    for number in range(1400):
        run_job(timeline, str(number), "n01", 60 * number + 100, 60 * number + 130, "failed")
    incidents = timeline.play().incidents
    assert 8 <= len(incidents) <= 16
    assert seconds(incidents[1]) - seconds(incidents[0]) <= 120
    assert "Jobs: " in incidents[1].change and " failed" in incidents[1].change
    assert (incidents[-1].affected_jobs, len(incidents[-1].jobs)) == (1400, 50)


def test_jobs_that_come_and_go_unharmed_make_one_note():
    timeline = overheating(end=3000, until=4000)
    for number in range(20):
        run_job(timeline, str(number), "n01", 100 * number + 500, 100 * number + 590)
    incidents = timeline.play().incidents
    assert [each.change for each in incidents if "Jobs" in each.change] == [
        "Its jobs have changed. Jobs: 0 (effect unknown)."
    ]
    assert incidents[-1].affected_jobs == 20


def holding(*spells):
    """Labels as a reader sends them, from (second, holders)."""
    changes = dict(spells)
    return lambda at: changes.get(at, changes[max(t for t in changes if t <= at)] if at % 300 == 0 else None)


def labelled():
    pod, other = Holder("kubernetes", "ml/train-0", "main"), Holder("kubernetes", "ml/other")
    timeline = overheating(
        hot={"holders": holding((0, [pod, Holder("slurm", "7")]), (400, []))},
        holders=holding((0, [other, Holder("slurm", "8")])),
    )
    run_job(timeline, "7", "n01", 0, 390, "failed")
    run_job(timeline, "8", "n01", 0, 390, "failed")
    return timeline


def test_labels_tie_pods_and_slurm_s_jobs_to_their_gpus():
    last = labelled().play().incidents[-1]
    assert [(job.job, job.effect, job.state, job.ended_ms) for job in last.jobs] == [
        ("7", "failed", "failed", ms(390)),
        ("ml/train-0", "unknown", "ended", ms(400)),
    ]


def test_a_pod_is_told_of_seldom_and_ends_when_its_gpu_has_long_been_away():
    timeline = Timeline().gpu(0, 4000, holders=holding((0, [Holder("kubernetes", "ml/a")])))
    timeline.gpu(0, 6000, "B", index=1, holders=holding((0, [Holder("kubernetes", "ml/b")])))
    pipeline = Pipeline()
    reports = [each for one in timeline.replay().inputs() for each in pipeline.feed(one)]
    told = [job for each in reports if isinstance(each, Report) for job in each.jobs if job.job == "ml/a"]
    assert [(seconds(job), job.state) for job in told] == [
        *((at, "running") for at in (0, 1800, 3600)),
        (4800, "ended"),
    ]
    assert (told[-1].ended_ms, told[-1].gpus, told[-1].account) == (ms(4200), ["A"], "ml")


def test_a_restart_after_any_record_changes_nothing():
    state, incidents = dump_state(PipelineState()), []
    for record in labelled().replay().inputs():
        pipeline = Pipeline(load_state(state, PipelineState))
        incidents += [each for each in pipeline.feed(record) if isinstance(each, Incident)]
        state = dump_state(pipeline.state)
    assert incidents == labelled().play().incidents


def test_another_cluster_s_job_of_the_same_id_and_second_hides_nothing():
    timeline = overheating()
    run_job(timeline, "7", "n01", 0)
    run_job(timeline, "7", "m01", 0, 50)
    assert effects(timeline.play().incidents[-1]) == {"7": "unknown"}
