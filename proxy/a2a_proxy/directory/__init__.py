"""Looks up agents and keys: registries, DIDs, cards and token issuers."""
