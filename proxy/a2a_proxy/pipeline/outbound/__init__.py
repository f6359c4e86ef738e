"""Calls from local agents to their peers. Start with `handler`."""
