"""Logs, metrics, fleet statistics and traces."""
