"""Snapshots, test runners and the verdict rules."""
