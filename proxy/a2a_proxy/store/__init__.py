"""Shared state behind one interface, on SQLite or Redis."""
