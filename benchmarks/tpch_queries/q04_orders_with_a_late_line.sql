SELECT o_orderpriority, count(*) AS late_orders
FROM orders
WHERE o_orderdate >= DATE '1994-04-01' AND o_orderdate < DATE '1994-04-01' + INTERVAL '3' MONTH
  AND EXISTS (SELECT * FROM lineitem WHERE l_receiptdate > l_commitdate AND l_orderkey = o_orderkey)
GROUP BY o_orderpriority
ORDER BY 1
