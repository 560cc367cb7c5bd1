SELECT ordered_in, sum(CASE WHEN seller = 'INDIA' THEN net ELSE 0 END) / sum(net) AS share
FROM (
  SELECT extract(year FROM o_orderdate) AS ordered_in, l_extendedprice * (1 - l_discount) AS net, b.n_name AS seller
  FROM region, nation a, customer, orders, lineitem, part, supplier, nation b
  WHERE r_name = 'ASIA' AND a.n_regionkey = r_regionkey AND c_nationkey = a.n_nationkey AND o_custkey = c_custkey
    AND l_orderkey = o_orderkey AND p_partkey = l_partkey AND s_suppkey = l_suppkey AND b.n_nationkey = s_nationkey
    AND p_type = 'SMALL PLATED COPPER' AND o_orderdate BETWEEN DATE '1994-01-01' AND DATE '1995-12-31'
) AS sales
GROUP BY ordered_in
ORDER BY 1
