"""Keeps receipts, and the bodies that they cover, in a folder or a bucket. docs/formats.md has the format."""
