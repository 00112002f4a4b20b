"""Since when a status has stood, where that is not simply the time of its last row."""


def beginnings(where: str) -> str:
    """When the status or reasons last changed, of each GPU that may have rows in which only `usable` did.

    A missing or pending GPU is never usable, so only the few hosts that an incident has held need sorting.
    """
    return f"""(
        SELECT toString(host) AS held_host, toString(gpu) AS held_gpu, ifNull(instance, -1) AS held_slot,
            argMaxIfOrNull(time, revision, NOT only_usable) AS began
        FROM (
            SELECT host, gpu, instance, time, revision,
                status = lagInFrame(status) OVER earlier AND reasons = lagInFrame(reasons) OVER earlier
                    AND can_work != lagInFrame(can_work) OVER earlier AS only_usable
            FROM (
                SELECT DISTINCT host, gpu, instance, time, revision, toString(status) AS status, reasons,
                    ifNull(usable, true) AS can_work
                FROM stored_statuses WHERE {where} AND host IN (
                    SELECT host FROM stored_statuses
                    WHERE {where} AND NOT usable AND status NOT IN ('agent_missing', 'pending')))
            WINDOW earlier AS (PARTITION BY host, gpu, instance ORDER BY revision ROWS 1 PRECEDING))
        GROUP BY host, gpu, instance
    )"""
