"""The inbound and outbound listeners, on HTTP and gRPC."""
