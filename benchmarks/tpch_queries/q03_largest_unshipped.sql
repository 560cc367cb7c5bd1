SELECT l_orderkey, o_orderdate, o_shippriority, sum(l_extendedprice * (1 - l_discount)) AS net
FROM lineitem, orders, customer
WHERE o_orderkey = l_orderkey AND c_custkey = o_custkey AND c_mktsegment = 'MACHINERY'
  AND o_orderdate < DATE '1995-03-20' AND l_shipdate > DATE '1995-03-20'
GROUP BY l_orderkey, o_orderdate, o_shippriority
ORDER BY net DESC, l_orderkey
LIMIT 10
