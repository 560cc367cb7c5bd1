"""PostgreSQL: its catalog and snapshots, and its logical replication log."""
