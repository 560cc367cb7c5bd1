SELECT s_name, count(*) AS held_up
FROM nation, supplier, lineitem mine, orders
WHERE n_name = 'EGYPT' AND s_nationkey = n_nationkey AND mine.l_suppkey = s_suppkey
  AND o_orderkey = mine.l_orderkey AND o_orderstatus = 'F' AND mine.l_receiptdate > mine.l_commitdate
  AND EXISTS (SELECT * FROM lineitem other WHERE other.l_orderkey = mine.l_orderkey AND other.l_suppkey <> mine.l_suppkey)
  AND NOT EXISTS (
    SELECT * FROM lineitem late
    WHERE late.l_orderkey = mine.l_orderkey AND late.l_suppkey <> mine.l_suppkey AND late.l_receiptdate > late.l_commitdate)
GROUP BY s_name
ORDER BY held_up DESC, s_name
LIMIT 100
