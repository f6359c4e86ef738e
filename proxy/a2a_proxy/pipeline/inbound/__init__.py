"""Calls to local agents and gateways. Start with `handler`."""
