SELECT l_returnflag, l_linestatus, count(*) AS lines, sum(l_quantity) AS units, sum(l_extendedprice) AS gross,
       sum(l_extendedprice * (1 - l_discount)) AS net, sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) AS billed,
       avg(l_quantity) AS mean_units, avg(l_extendedprice) AS mean_gross, avg(l_discount) AS mean_discount
FROM lineitem
WHERE l_shipdate <= DATE '1998-11-15' - INTERVAL '60' DAY
GROUP BY l_returnflag, l_linestatus
ORDER BY 1, 2
