"""spark_windows.py SHAPE CLICKS_CSV: per-user windows in Spark Structured Streaming, written to result/."""

import os
import sys
from pathlib import Path

from pyspark import SparkContext
from pyspark.sql import SparkSession, functions

shape, clicks = sys.argv[1:]
settings = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "4g",
    "spark.local.dir": "scratch",
    "spark.ui.enabled": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.shuffle.partitions": os.cpu_count(),
}
spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
window = {
    "tumble": functions.window("clicked_at", "60 seconds"),
    "hop": functions.window("clicked_at", "60 seconds", "30 seconds"),
    "session": functions.session_window("clicked_at", "20 seconds"),
}[shape]
field = "session_window" if shape == "session" else "window"
counts = (
    spark.readStream.csv(str(Path(clicks).parent), "user_id LONG, clicked_at TIMESTAMP, page INT", header=True)
    .groupBy("user_id", window)
    .count()
    .select("user_id", f"{field}.start", f"{field}.end", "count")
)
(
    counts.writeStream.outputMode("complete")
    .foreachBatch(lambda rows, _batch: rows.write.parquet("result", mode="overwrite"))
    .option("checkpointLocation", "checkpoint")
    .trigger(availableNow=True)
    .start()
    .awaitTermination()
)

# The JVM's peak memory is only counted if this process collects it.
jvm = SparkContext._gateway.proc
jvm.kill()
jvm.wait()
os._exit(0)
