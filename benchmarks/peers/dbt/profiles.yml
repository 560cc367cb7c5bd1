shop:
  target: benchmark
  outputs:
    benchmark:
      type: duckdb
      path: ../copy.duckdb
      schema: by_dbt
      threads: 3
