"""[agent.slurm]: one agent of a Slurm cluster follows its jobs, reboots and reservations."""

from typing import Annotated

from pydantic import Field

from racksense.config.section import Section

# A program and its first arguments. No shell reads them.
Program = Annotated[list[Annotated[str, Field(pattern=r"^[^\x00]+$")]], Field(min_length=1, max_length=32)]


class SlurmConfig(Section):
    jobs: bool = True
    reboots: bool = True
    reservations: bool = True
    jobs_seconds: Annotated[float, Field(ge=1, le=3600)] = 60
    # Shorter than it takes to call a rebooting host silent.
    plans_seconds: Annotated[float, Field(ge=1, le=3600)] = 20
    timeout_seconds: Annotated[float, Field(ge=0.1, le=600)] = 60
    # How far back the very first poll reads.
    first_hours: Annotated[float, Field(ge=1, le=24 * 366)] = 24
    # What the hosts' names have after their nodes' names, such as .example.org.
    host_suffix: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{0,100}$")] = ""
    sacct: Program = ["sacct"]
    sinfo: Program = ["sinfo"]
    scontrol: Program = ["scontrol"]
