"""SQL and the columns of its inputs in, a plan out. Nothing here reads a row."""
