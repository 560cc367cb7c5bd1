SELECT o_orderkey, o_orderdate, o_totalprice, c_custkey, c_name, sum(l_quantity) AS units
FROM lineitem, orders, customer
WHERE o_orderkey = l_orderkey AND c_custkey = o_custkey
  AND o_orderkey IN (SELECT l_orderkey FROM lineitem GROUP BY l_orderkey HAVING sum(l_quantity) > 280)
GROUP BY o_orderkey, o_orderdate, o_totalprice, c_custkey, c_name
ORDER BY o_totalprice DESC, o_orderkey
LIMIT 100
