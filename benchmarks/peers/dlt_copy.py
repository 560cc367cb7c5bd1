"""dlt_copy.py SQLITE_FILE: append the new orders to copy.duckdb."""

import sys

import dlt
from dlt.sources.sql_database import sql_table

url = f"sqlite:///{sys.argv[1]}"
# An open range on a unique cursor spares dlt its search for duplicates.
new_rows = dlt.sources.incremental("id", range_start="open")
orders = sql_table(url, "orders", backend="connectorx", backend_kwargs={"conn": url}, incremental=new_rows)
destination = dlt.destinations.duckdb("copy.duckdb")
pipeline = dlt.pipeline("shop", pipelines_dir="state", destination=destination, dataset_name="raw")
pipeline.run(orders, write_disposition="append", loader_file_format="parquet")
