SELECT s_name, s_address
FROM nation, supplier
WHERE n_name = 'PERU' AND s_nationkey = n_nationkey
  AND s_suppkey IN (
    SELECT ps_suppkey FROM partsupp
    WHERE ps_partkey IN (SELECT p_partkey FROM part WHERE p_name LIKE 'lemon%')
      AND ps_availqty > (
        SELECT 0.5 * sum(l_quantity) FROM lineitem
        WHERE l_suppkey = ps_suppkey AND l_partkey = ps_partkey
          AND l_shipdate >= DATE '1996-01-01' AND l_shipdate < DATE '1996-01-01' + INTERVAL '1' YEAR))
ORDER BY 1
