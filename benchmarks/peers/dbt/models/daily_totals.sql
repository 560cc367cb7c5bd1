SELECT CAST(ordered_at AS DATE) AS day, count(*) AS orders, sum(qty * price) AS revenue
FROM raw.orders
{% if is_incremental() %}
WHERE ordered_at >= (SELECT CAST(max(day) AS VARCHAR) FROM {{ this }})
{% endif %}
GROUP BY 1
