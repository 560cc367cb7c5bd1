SELECT 100.0 * sum(CASE WHEN p_type LIKE 'PROMO%' THEN l_extendedprice * (1 - l_discount) ELSE 0 END)
       / sum(l_extendedprice * (1 - l_discount)) AS percent
FROM part, lineitem
WHERE l_partkey = p_partkey AND l_shipdate >= DATE '1996-05-01' AND l_shipdate < DATE '1996-05-01' + INTERVAL '1' MONTH
