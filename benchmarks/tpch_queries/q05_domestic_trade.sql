SELECT n_name, sum(l_extendedprice * (1 - l_discount)) AS net
FROM region, nation, supplier, lineitem, orders, customer
WHERE r_name = 'EUROPE' AND n_regionkey = r_regionkey AND s_nationkey = n_nationkey AND l_suppkey = s_suppkey
  AND o_orderkey = l_orderkey AND c_custkey = o_custkey AND c_nationkey = s_nationkey
  AND o_orderdate >= DATE '1996-01-01' AND o_orderdate < DATE '1996-01-01' + INTERVAL '1' YEAR
GROUP BY n_name
ORDER BY net DESC
