disable_anonymized_analytics: true
gateways:
  local:
    connection:
      type: duckdb
      database: ../copy.duckdb
model_defaults:
  dialect: duckdb
  start: 2023-01-01
  cron: "@daily"
