SELECT ps_partkey, sum(ps_availqty * ps_supplycost) AS worth
FROM nation, supplier, partsupp
WHERE n_name = 'KENYA' AND s_nationkey = n_nationkey AND ps_suppkey = s_suppkey
GROUP BY ps_partkey
HAVING sum(ps_availqty * ps_supplycost) > (
  SELECT 0.0001 * sum(ps_availqty * ps_supplycost) FROM nation, supplier, partsupp
  WHERE n_name = 'KENYA' AND s_nationkey = n_nationkey AND ps_suppkey = s_suppkey)
ORDER BY worth DESC
