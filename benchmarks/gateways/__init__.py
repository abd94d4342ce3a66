"""Shunt beside other gateways, in one run, against a canned upstream. Linux only.

scripts/install-peers && scripts/offline .venv/bin/python -m benchmarks.gateways --help
"""
