SELECT country, count(*) AS customers, sum(c_acctbal) AS balance
FROM (
  SELECT substring(c_phone FROM 1 FOR 2) AS country, c_acctbal FROM customer
  WHERE substring(c_phone FROM 1 FOR 2) IN ('11', '14', '19', '22', '26', '28', '33')
    AND NOT EXISTS (SELECT * FROM orders WHERE o_custkey = c_custkey)
    AND c_acctbal > (
      SELECT avg(c_acctbal) FROM customer
      WHERE c_acctbal > 0 AND substring(c_phone FROM 1 FOR 2) IN ('11', '14', '19', '22', '26', '28', '33'))
) AS idle
GROUP BY country
ORDER BY 1
