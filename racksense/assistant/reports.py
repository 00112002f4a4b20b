"""The measures that explain, where the others count: one job, a bad month, and the risk to spare parts."""

from collections.abc import Callable
from datetime import timedelta

from racksense.assistant.wording import SPOKEN_ROWS, name, number, partial_periods, period, scope
from racksense.queries.questions import reports
from racksense.queries.questions.checking import Checked
from racksense.queries.questions.compiling import Statement
from racksense.queries.questions.query import DeclinedError
from racksense.queries.questions.site import Site
from racksense.queries.questions.zeros import period_of
from racksense.queries.sql import Row

Run = Callable[[Statement], list[Row]]

_EFFECTS = {"failed": "It failed in", "slowed": "It was slowed by"}


def job_story(checked: Checked, site: Site, run: Run) -> str:
    if len(checked.query.filters.get("job", ())) != 1:
        raise DeclinedError("ambiguous", "Which job? Give one job's id.")
    job = name(checked.query.filters["job"][0])
    attempts = run(reports.job_attempts(checked, site, SPOKEN_ROWS))
    if not attempts:
        raise DeclinedError("no_data", f"The history has no job {job}.")
    if len(clusters := sorted({row["cluster"] for row in attempts if row["in_range"]})) > 1:
        raise DeclinedError("ambiguous", f"Job {job} of which cluster: {' or '.join(map(name, clusters))}?")
    last = attempts[0]
    ran = (
        f"ran from {last['began']} to {last['finished'] or 'now'} {site.zone}"
        if last["began"]
        else "never ran"
    )
    if not last["in_range"]:
        raise DeclinedError("no_data", f"Job {job} did not run {period(checked, site)}. It {ran}.")

    incidents = run(reports.job_incidents(checked, site, last["cluster"]))
    told = [f"Job {job} {ran}, and its state is {last['state']}.", *map(_effect, incidents[:SPOKEN_ROWS])]
    if not any(row["effect"] in _EFFECTS for row in incidents):
        when = f" {period(checked, site)}" if checked.query.start or checked.query.end else ""
        told.append(f"No incident is known to have slowed or failed it{when}, so the data can't say more.")
    return " ".join(told)


def _effect(row: Row) -> str:
    until = f"to {row['finished']}" if row["finished"] else "and still open"
    incident = f"the {name(row['cause'])} incident at {name(row['culprit'])}, from {row['began']} {until}"
    if row["effect"] not in _EFFECTS:
        return f"It also ran during {incident}, with unknown effect."
    pace = (
        f", which cost {number(row['slowdown_percent'], '%')} of the pace" if row["slowdown_percent"] else ""
    )
    return f"{_EFFECTS[row['effect']]} {incident}{pace}."


def worst_month(checked: Checked, site: Site, run: Run) -> str:
    first, last = (
        period_of("month", moment, site)
        for moment in (checked.start, checked.end - timedelta(milliseconds=1))
    )
    if first == last:  # One month is asked about, and all the others are what it is compared with.
        checked = checked._replace(start=site.first_in("jobs"), end=site.now)
    months = run(reports.failures_by_month(checked, site))
    asked = [row for row in months if first != last or row["month"] == first]
    if len(months) < 2 or not asked:
        raise DeclinedError("no_data", "The history has too few months of jobs to compare that.")
    chosen, worst = (max(rows, key=lambda row: row["value"]) for rows in (asked, months))
    if not worst["value"]:
        return f"No job failed ({scope(checked, site)})."
    causes = run(reports.causes_in_month(checked, site, chosen["month"], len(months) - 1))
    trend = "; ".join(f"{row['month']}: {number(row['value'])}" for row in months[-24:])
    verdict = (
        f"{' and '.join(row['month'] for row in months if row['value'] == worst['value'])} had the most."
    )
    if chosen["value"] < worst["value"]:
        verdict = f"{chosen['month']} was not the worst: {verdict}"
    rises = [
        f"{'no incident' if row['cause'] == 'no_incident' else name(row['cause'])}: "
        f"{number(row['failed_jobs'])} against {number(row['usual'])}"
        for row in causes[:3]
        if row["failed_jobs"] > row["usual"]
    ]
    why = (
        f"In {chosen['month']} these causes rose most above the other months' mean: {'; '.join(rises)}."
        if rises
        else f"In {chosen['month']} no cause rose above the other months' mean."
    )
    told = f"Failed jobs by month ({scope(checked, site)}): {trend}. {verdict} {why}"
    return " ".join([told, *partial_periods("month", checked, site)])


def supply_risk(checked: Checked, site: Site, run: Run) -> str:
    if "parts" not in site.tables:
        raise DeclinedError("no_data", "The history holds no stock or lead times: import their spreadsheet.")
    rows = run(reports.supply_risks(checked, site))
    known = [row for row in rows if row["value"] is not None]
    if not known:
        raise DeclinedError("no_data", "No part that was replaced then has a known stock and lead time.")
    top, *others = known[:SPOKEN_ROWS]
    among = "Of the most replaced parts" if checked.query.limit else "Of the replaced parts"
    told = [
        f"{among} ({scope(checked, site)}), {name(top['part'])} has the greatest supply risk, "
        f"{number(top['value'])}: {number(top['replaced'])} were replaced, so {number(top['needed'])} are "
        f"needed during its lead time of {number(top['lead_time_days'], 'days')}, and {number(top['stock'])} "
        "are in stock. Risk is need over stock."
    ]
    if others and others[0]["value"] == top["value"]:
        told.append(f"It is tied with {name(others[0]['part'])}.")
    if others:
        told.append(
            f"Next: {'; '.join(f'''{name(row['part'])}: {number(row['value'])}''' for row in others)}."
        )
    if unknown := [name(row["part"]) for row in rows if row["value"] is None][:SPOKEN_ROWS]:
        told.append(
            f"The stock or lead time of {', '.join(unknown)} is not known, so its risk may be greater."
        )
    return " ".join(told)


REPORTS = {"job_story": job_story, "worst_month": worst_month, "supply_risk": supply_risk}
