"""One short module per command: it parses, calls and prints."""
