SELECT p_brand, p_type, p_size, count(DISTINCT ps_suppkey) AS suppliers
FROM part, partsupp
WHERE ps_partkey = p_partkey AND p_size IN (2, 7, 11, 18, 25, 31, 40, 47)
  AND p_brand <> 'Brand#21' AND p_type NOT LIKE 'LARGE BRUSHED%'
  AND ps_suppkey NOT IN (SELECT s_suppkey FROM supplier WHERE s_comment LIKE '%Customer%Complaints%')
GROUP BY p_brand, p_type, p_size
ORDER BY suppliers DESC, 1, 2, 3
