"""Runs routing policies over a matrix of recorded outcomes."""
