SELECT seller, ordered_in, sum(margin) AS margin
FROM (
  SELECT n_name AS seller, extract(year FROM o_orderdate) AS ordered_in,
         l_extendedprice * (1 - l_discount) - l_quantity * ps_supplycost AS margin
  FROM orders, lineitem, partsupp, part, supplier, nation
  WHERE l_orderkey = o_orderkey AND ps_partkey = l_partkey AND ps_suppkey = l_suppkey AND p_partkey = l_partkey
    AND s_suppkey = l_suppkey AND n_nationkey = s_nationkey AND p_name LIKE '%ivory%'
) AS lines
GROUP BY seller, ordered_in
ORDER BY 1, 2 DESC
