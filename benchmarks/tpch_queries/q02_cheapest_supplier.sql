SELECT p_partkey, p_mfgr, s_name, s_acctbal, s_phone, n_name
FROM region, nation, supplier, partsupp, part
WHERE r_name = 'ASIA' AND n_regionkey = r_regionkey AND s_nationkey = n_nationkey
  AND ps_suppkey = s_suppkey AND p_partkey = ps_partkey AND p_size = 22 AND p_type LIKE '%STEEL'
  AND ps_supplycost = (
    SELECT min(ps_supplycost) FROM region, nation, supplier, partsupp
    WHERE r_name = 'ASIA' AND n_regionkey = r_regionkey AND s_nationkey = n_nationkey
      AND ps_suppkey = s_suppkey AND ps_partkey = p_partkey)
ORDER BY s_acctbal DESC, s_name, p_partkey
LIMIT 100
