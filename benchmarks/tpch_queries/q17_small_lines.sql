SELECT sum(l_extendedprice) / 7.0 AS per_year
FROM part, lineitem
WHERE l_partkey = p_partkey AND p_container = 'LG CASE' AND p_brand = 'Brand#42'
  AND l_quantity < (SELECT 0.25 * avg(l_quantity) FROM lineitem WHERE l_partkey = p_partkey)
