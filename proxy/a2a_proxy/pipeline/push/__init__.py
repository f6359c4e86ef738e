"""Relays push notifications, in either direction.

A call's webhook is exchanged for a relay URL by `sender`, and kept as a `subscription`. What is posted to
that URL is checked by `receiver`, waits in a `queue` in the store, and is recorded and sent by `delivery`.
"""
