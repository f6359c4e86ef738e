"""What `send` and `discover` are made of. It is slow to import."""
