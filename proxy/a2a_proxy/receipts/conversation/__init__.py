"""Rebuilds a task's conversation from its receipts and bodies. docs/evidence.md describes the result."""
