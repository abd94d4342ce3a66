"""Reading settings and the pool, each value with its source."""
