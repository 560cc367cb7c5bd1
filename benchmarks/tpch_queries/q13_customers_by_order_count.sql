SELECT placed, count(*) AS customers
FROM (
  SELECT c_custkey, count(o_orderkey)
  FROM customer LEFT OUTER JOIN orders ON o_custkey = c_custkey AND o_comment NOT LIKE '%pending%deposits%'
  GROUP BY c_custkey
) AS counted (customer, placed)
GROUP BY placed
ORDER BY 2 DESC, 1 DESC
