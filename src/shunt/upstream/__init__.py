"""Calls to providers, the decision service and the embedder."""
