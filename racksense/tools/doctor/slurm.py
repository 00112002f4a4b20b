"""Probes of Slurm. They run the agent's own queries, and pass nothing on."""

from collections.abc import Iterator

from racksense.config import Config
from racksense.inventory.loading import load_inventory
from racksense.producers.collectors.slurm.collector import JobCollector, read_plans
from racksense.text.quoting import listed, quoted
from racksense.tools.doctor.checks import Check, Result


def jobs(config: Config) -> Iterator[Result]:
    slurm = config.agent.slurm
    if not (slurm and slurm.jobs):
        yield Check("slurm jobs", "skipped", "the config follows none")
        return
    (reading,) = JobCollector(slurm, config.agent.cluster, None).scrape().values()
    hosts = {host for job in reading.jobs for host in job.hosts}
    if not reading.jobs:
        advice = "If some ran, let this user see everyone's jobs; see PrivateData in slurmdbd.conf."
        yield Check("slurm jobs", "warning", "sacct has no job from the last hour", advice)
    elif (
        hosts
        and config.inventory
        and hosts.isdisjoint(each.name for each in load_inventory(config.inventory).hosts)
    ):
        names = listed(map(quoted, sorted(hosts)), 3)
        detail = f"the inventory has none of the jobs' hosts, so no incident will name a job: {names}"
        yield Check("slurm jobs", "warning", detail, "Check agent.slurm.host_suffix.")
    else:
        yield Check("slurm jobs", "ok", f"jobs in the last hour: {len(reading.jobs):,}")


def plans(config: Config) -> Iterator[Result]:
    slurm = config.agent.slurm
    if not (slurm and (slurm.reboots or slurm.reservations)):
        yield Check("slurm plans", "skipped", "the config follows no reboots or reservations")
        return
    found = read_plans(slurm, config.agent.cluster)
    reboots = sum(plan.silence is None for plan in found)
    windows = {plan.silence.id for plan in found if plan.silence}
    yield Check("slurm plans", "ok", f"reboots: {reboots:,}; maintenance reservations: {len(windows):,}")
