"""Turns the receipts and bodies of a task into what was said. docs/evidence.md describes the result."""
