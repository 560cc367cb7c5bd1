MODEL (name by_sqlmesh.daily_totals, kind INCREMENTAL_BY_TIME_RANGE (time_column day));

SELECT CAST(ordered_at AS DATE) AS day, count(*) AS orders, sum(qty * price) AS revenue
FROM raw.orders
WHERE ordered_at BETWEEN @start_ds AND @end_ds || 'T23:59:59'
GROUP BY 1
