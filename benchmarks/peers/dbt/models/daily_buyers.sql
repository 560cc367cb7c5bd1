SELECT CAST(ordered_at AS DATE) AS day, count(DISTINCT customer_id) AS buyers
FROM raw.orders
{% if is_incremental() %}
WHERE ordered_at >= (SELECT CAST(max(day) AS VARCHAR) FROM {{ this }})
{% endif %}
GROUP BY 1
