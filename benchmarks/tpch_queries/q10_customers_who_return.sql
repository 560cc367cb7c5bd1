SELECT c_custkey, c_name, c_acctbal, c_address, c_phone, c_comment, n_name,
       sum(l_extendedprice * (1 - l_discount)) AS lost
FROM nation, customer, orders, lineitem
WHERE c_nationkey = n_nationkey AND o_custkey = c_custkey AND l_orderkey = o_orderkey AND l_returnflag = 'R'
  AND o_orderdate >= DATE '1994-02-01' AND o_orderdate < DATE '1994-02-01' + INTERVAL '3' MONTH
GROUP BY c_custkey, c_name, c_acctbal, c_address, c_phone, c_comment, n_name
ORDER BY lost DESC, c_custkey
LIMIT 20
