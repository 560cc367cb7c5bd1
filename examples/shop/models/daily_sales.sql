SELECT ordered_at::DATE AS day, count(*) AS orders, sum(qty * price) AS revenue
FROM orders
GROUP BY day
