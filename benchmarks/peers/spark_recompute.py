"""spark_recompute.py WAREHOUSE SETTINGS_JSON: the shop's six models from scratch, in Spark's own SQL, into plain/."""

import json
import sys

from deltalake import DeltaTable
from pyspark.sql import SparkSession

DAY, REVENUE = "CAST(ordered_at AS DATE)", "sum(qty * price)"
MODELS = {
    "daily_totals": f"SELECT {DAY} AS day, count(*), {REVENUE} FROM orders GROUP BY 1",
    "day_by_product": f"SELECT {DAY} AS day, product_id, sum(qty), {REVENUE} FROM orders GROUP BY 1, 2",
    "daily_buyers": f"SELECT {DAY} AS day, count(DISTINCT customer_id) FROM orders GROUP BY 1",
    "customer_totals": f"SELECT customer_id, count(*), {REVENUE} FROM orders GROUP BY 1",
    "category_revenue": f"SELECT category, {REVENUE} FROM orders JOIN products p ON p.id = product_id GROUP BY 1",
    "customer_sessions": f"SELECT customer_id, session_window.start, session_window.end, count(*), {REVENUE} "
    "FROM orders GROUP BY customer_id, session_window(ordered_at, '30 minutes')",
}

warehouse, settings = sys.argv[1:]
spark = SparkSession.builder.config(map=json.loads(settings)).getOrCreate()
for name in ("orders", "products"):
    spark.read.parquet(*DeltaTable(f"{warehouse}/{name}").file_uris()).createOrReplaceTempView(name)
for name, query in MODELS.items():
    spark.sql(query).write.parquet(f"plain/{name}", mode="overwrite")
spark.stop()
