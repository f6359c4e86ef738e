"""Ordered rules over facts. No I/O."""
