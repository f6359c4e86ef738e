"""The path of a call. Start with `inbound` and `outbound`."""
