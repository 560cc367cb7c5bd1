SELECT sum(l_discount * l_extendedprice) AS given
FROM lineitem
WHERE l_quantity < 25 AND l_discount BETWEEN 0.04 - 0.01 AND 0.04 + 0.01
  AND l_shipdate >= DATE '1995-01-01' AND l_shipdate < DATE '1995-01-01' + INTERVAL '1' YEAR
