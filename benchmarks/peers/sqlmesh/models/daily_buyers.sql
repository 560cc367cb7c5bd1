MODEL (name by_sqlmesh.daily_buyers, kind INCREMENTAL_BY_TIME_RANGE (time_column day));

SELECT CAST(ordered_at AS DATE) AS day, count(DISTINCT customer_id) AS buyers
FROM raw.orders
WHERE ordered_at BETWEEN @start_ds AND @end_ds || 'T23:59:59'
GROUP BY 1
