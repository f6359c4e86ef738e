"""Loads the YAML config into frozen models, and checks it."""
