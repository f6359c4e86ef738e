"""The implementation of `a2a-proxy rotate`."""
