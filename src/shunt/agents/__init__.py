"""One module per coding agent: reading its requests, launching it, its hooks."""
