"""A2A on the wire: calls, answers, refusals, streams and cards. No I/O."""
