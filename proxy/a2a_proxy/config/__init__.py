"""YAML to frozen models."""
