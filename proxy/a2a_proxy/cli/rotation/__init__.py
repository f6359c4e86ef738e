"""The work of `a2a-proxy rotate`."""
