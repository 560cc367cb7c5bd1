SELECT seller, buyer, shipped_in, sum(net) AS net
FROM (
  SELECT a.n_name AS seller, b.n_name AS buyer, extract(year FROM l_shipdate) AS shipped_in,
         l_extendedprice * (1 - l_discount) AS net
  FROM nation a, supplier, lineitem, orders, customer, nation b
  WHERE s_nationkey = a.n_nationkey AND l_suppkey = s_suppkey AND o_orderkey = l_orderkey
    AND c_custkey = o_custkey AND b.n_nationkey = c_nationkey
    AND ((a.n_name = 'INDONESIA' AND b.n_name = 'JAPAN') OR (a.n_name = 'JAPAN' AND b.n_name = 'INDONESIA'))
    AND l_shipdate BETWEEN DATE '1994-01-01' AND DATE '1995-12-31'
) AS trade
GROUP BY seller, buyer, shipped_in
ORDER BY 1, 2, 3
