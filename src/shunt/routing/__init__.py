"""Strategies, the planner and the ladder: events in, decisions out. No sockets, subprocesses or clocks."""
