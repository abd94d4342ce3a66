"""The append-only log on SQLite. All of Shunt's SQL is here."""
