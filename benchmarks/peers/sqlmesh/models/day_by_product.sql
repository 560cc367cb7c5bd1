MODEL (name by_sqlmesh.day_by_product, kind INCREMENTAL_BY_TIME_RANGE (time_column day));

SELECT CAST(ordered_at AS DATE) AS day, product_id, sum(qty) AS units, sum(qty * price) AS revenue
FROM raw.orders
WHERE ordered_at BETWEEN @start_ds AND @end_ds || 'T23:59:59'
GROUP BY 1, 2
