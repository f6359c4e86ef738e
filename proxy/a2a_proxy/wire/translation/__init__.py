"""Converts calls among the six forms of A2A: two versions, each on three bindings. Nothing here does I/O.

The `model` is A2A 1.0. A `dialect` reads each object into it or writes one out of it, and a `binding` takes
off or puts on the wrapping. A `Crossing` walks one request, answer or event from one form to another.
"""

from a2a_proxy.wire.translation.translation import Translation

__all__ = ["Translation"]
