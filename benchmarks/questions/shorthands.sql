-- What every question's SQL may use. It reads only public views, and raw samples.
WITH
    (name -> concat('r', toString(intDiv(toInt32OrZero(substring(name, 2)) + 1, 2)))) AS rack_of,
    (name -> substring(name, 5, 2)) AS rack_of_pdu,
    (moment -> formatDateTime(moment, '%Y-%m')) AS month_of,
    (moment -> toString(toMonday(moment))) AS week_of,
    (moment -> toString(toDate(moment))) AS day_of,
    (moment -> formatDateTime(moment, '%F %H:00')) AS hour_of,
    gpu_readings AS (SELECT *, concat(host, '/', toString(`index`)) AS slot FROM gpu_samples),
    xids AS (
        SELECT e.time AS time, e.cluster AS cluster, e.host AS host, e.code AS code, i.model AS model,
            concat(i.host, '/', toString(i.`index`)) AS slot
        FROM events AS e JOIN gpu_info AS i ON e.gpu = i.gpu WHERE e.kind = 'xid'),
    real_incidents AS (SELECT *, arrayDistinct(gpus.host) AS on_hosts FROM incidents WHERE duplicate_of IS NULL),
    gpu_rises AS (
        SELECT time, cluster, host, concat(host, '/', toString(`index`)) AS slot,
            ecc_sbe_aggregate - lagInFrame(ecc_sbe_aggregate) OVER w AS correctable,
            ecc_dbe_aggregate - lagInFrame(ecc_dbe_aggregate) OVER w AS uncorrectable,
            (remapped_rows_correctable + remapped_rows_uncorrectable AS remaps) - lagInFrame(remaps) OVER w AS remapped,
            nvlink_errors - lagInFrame(nvlink_errors) OVER w AS nvlink
        FROM gpu_samples WINDOW w AS (PARTITION BY gpu ORDER BY time)),
    nic_rises AS (
        SELECT time, cluster, host, concat(host, '/', nic) AS name,
            (sent_bytes + received_bytes AS moved) - lagInFrame(moved) OVER w AS bytes,
            (pause_frames_sent + pause_frames_received AS paused) - lagInFrame(paused) OVER w AS pauses,
            drops - lagInFrame(drops) OVER w AS dropped,
            ecn_marks - lagInFrame(ecn_marks) OVER w AS marks,
            link_errors - lagInFrame(link_errors) OVER w AS errors,
            link_downs - lagInFrame(link_downs) OVER w AS flaps,
            out_of_sequence - lagInFrame(out_of_sequence) OVER w AS reordered
        FROM nic_samples WINDOW w AS (PARTITION BY host, nic ORDER BY time)),
    port_rises AS (
        SELECT time, cluster, switch, concat(switch, '/', port) AS name,
            (sent_bytes + received_bytes AS moved) - lagInFrame(moved) OVER w AS bytes,
            (pause_frames_sent + pause_frames_received AS paused) - lagInFrame(paused) OVER w AS pauses,
            drops - lagInFrame(drops) OVER w AS dropped,
            ecn_marks - lagInFrame(ecn_marks) OVER w AS marks,
            link_errors - lagInFrame(link_errors) OVER w AS errors
        FROM port_samples WINDOW w AS (PARTITION BY switch, port ORDER BY time))
