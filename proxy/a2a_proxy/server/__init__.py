"""The listeners, the upstream connections, and the start, reloads and shutdown of the process."""
