"""Blocks and revocations, which an operator changes while the proxy runs. Each change leaves a receipt."""
