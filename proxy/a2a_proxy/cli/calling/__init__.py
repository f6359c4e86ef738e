"""The implementation of `send` and `discover`. It is slow to import."""
