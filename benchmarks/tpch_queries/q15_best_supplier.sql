WITH earned (seller, net) AS (
  SELECT l_suppkey, sum(l_extendedprice * (1 - l_discount)) FROM lineitem
  WHERE l_shipdate >= DATE '1997-04-01' AND l_shipdate < DATE '1997-04-01' + INTERVAL '3' MONTH
  GROUP BY l_suppkey
)
SELECT s_suppkey, s_name, s_phone, net
FROM earned, supplier
WHERE s_suppkey = seller AND net = (SELECT max(net) FROM earned)
ORDER BY 1
