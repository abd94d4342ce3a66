"""Shunt: a local router between coding agents and model APIs."""

__version__ = "0.1.0.dev0"
