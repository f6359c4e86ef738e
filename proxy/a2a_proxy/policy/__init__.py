"""The policy, as ordered rules over the facts of a call. Nothing here does I/O."""
