"""The statements behind a job's story, a bad month and the risk to spare parts."""

from racksense.queries.questions.checking import Checked
from racksense.queries.questions.compiling import Statement, bind, conditions
from racksense.queries.questions.query import MAX_ROWS
from racksense.queries.questions.site import Site
from racksense.queries.questions.sources import FAILED_JOBS, JOBS_THAT_RAN, local_time
from racksense.queries.sql import END, IN_RUN, START

_MONTH = "formatDateTime(ended, '%Y-%m', {zone:String})"
_ENDED = f"ended >= {START} AND ended < {END}"


def job_attempts(checked: Checked, site: Site, most: int) -> Statement:
    sql = f"""SELECT cluster, job, name, user, state, {local_time("started")} AS began,
            {local_time("ended")} AS finished, gpu_count,
            arrayStringConcat(arraySlice(hosts, 1, 50), ',') AS on_hosts,
            toBool({JOBS_THAT_RAN.during}) AS in_range
        FROM jobs WHERE {_where(checked)} ORDER BY in_range DESC, submitted DESC LIMIT {most:d}"""
    return bind(sql, checked, site)


def job_incidents(checked: Checked, site: Site, cluster: str) -> Statement:
    sql = f"""SELECT incident, effect, cause, culprit, {local_time("since")} AS began,
            {local_time("resolved")} AS finished, round(slowdown_percent, 1) AS slowdown_percent
        FROM incident_jobs WHERE {_where(checked)} AND since < {END}
            AND (resolved IS NULL OR resolved >= {START}) AND cluster = {{its_cluster:String}}
        ORDER BY effect, since LIMIT {MAX_ROWS}"""
    return bind(sql, checked, site, its_cluster=cluster)


def failures_by_month(checked: Checked, site: Site) -> Statement:
    sql = f"""SELECT {_MONTH} AS month, countIf(failed) AS value, count() AS ended_jobs
        FROM jobs WHERE {_where(checked, _ENDED)} GROUP BY month ORDER BY month LIMIT {MAX_ROWS}"""
    return bind(sql, checked, site)


def causes_in_month(checked: Checked, site: Site, month: str, other_months: int) -> Statement:
    cause = FAILED_JOBS.keys["cause"]
    sql = f"""SELECT {{month:String}} AS in_month, {cause.sql} AS cause,
            countIf({_MONTH} = {{month:String}}) AS failed_jobs,
            round((count() - failed_jobs) / {{others:UInt32}}, 1) AS usual
        FROM jobs AS source {cause.join} WHERE {_where(checked, _ENDED)} AND failed
        GROUP BY cause ORDER BY failed_jobs - usual DESC, cause LIMIT {MAX_ROWS}"""
    return bind(sql, checked, site, month=month, others=other_months)


def supply_risks(checked: Checked, site: Site) -> Statement:
    where = _where(checked, f"time >= {START} AND time < {END}")
    most = "LIMIT {limit:UInt32} WITH TIES" if checked.query.limit else ""
    # Without a range, the rate is over the time that the spreadsheet covers.
    since = START if checked.query.start else f"(SELECT min(time) FROM replacements WHERE {IN_RUN})"
    days = f"greatest(dateDiff('second', {since}, {END}) / 86400, 1)"
    stock = "if(in_stock = 0, 0.5, in_stock)"  # None left is worse than one, and must still have a rank.
    sql = f"""SELECT part, replaced, in_stock AS stock, lead_days AS lead_time_days,
            round(need, 1) AS needed, round(need / {stock}, 2) AS value
        FROM (SELECT *, replaced * lead_days / {days} AS need
            FROM (SELECT toString(part) AS part, sum(quantity) AS replaced FROM replacements WHERE {where}
                GROUP BY part ORDER BY replaced DESC {most}) AS used
            LEFT JOIN (SELECT part, sum(stock) AS in_stock, max(lead_time_days) AS lead_days
                FROM parts WHERE {IN_RUN} GROUP BY part) AS held USING part)
        ORDER BY isNull(stock), value DESC, part LIMIT {MAX_ROWS}"""
    return bind(sql, checked, site)


def _where(checked: Checked, *more: str) -> str:
    return " AND ".join([IN_RUN, *more, *conditions(checked)])
