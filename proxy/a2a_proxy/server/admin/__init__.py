"""The admin listener: health, metrics, the console and its API."""
