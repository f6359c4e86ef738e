"""Verifies a whole archive, or one segment of it. docs/receipts.md lists the checks."""
