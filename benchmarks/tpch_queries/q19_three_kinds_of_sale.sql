SELECT sum(l_extendedprice * (1 - l_discount)) AS net
FROM part, lineitem
WHERE (l_partkey = p_partkey AND l_shipinstruct = 'COLLECT COD' AND l_shipmode IN ('AIR', 'REG AIR')
       AND p_brand = 'Brand#11' AND p_container LIKE 'SM %' AND p_size BETWEEN 1 AND 8 AND l_quantity BETWEEN 3 AND 13)
   OR (l_partkey = p_partkey AND l_shipinstruct = 'COLLECT COD' AND l_shipmode IN ('AIR', 'REG AIR')
       AND p_brand = 'Brand#32' AND p_container LIKE 'MED %' AND p_size BETWEEN 1 AND 12 AND l_quantity BETWEEN 12 AND 22)
   OR (l_partkey = p_partkey AND l_shipinstruct = 'COLLECT COD' AND l_shipmode IN ('AIR', 'REG AIR')
       AND p_brand = 'Brand#53' AND p_container LIKE 'LG %' AND p_size BETWEEN 1 AND 16 AND l_quantity BETWEEN 24 AND 34)
