"""Listeners, upstream connections and the life of the process."""
