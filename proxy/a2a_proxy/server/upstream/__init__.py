"""Connections to agents and peers."""
