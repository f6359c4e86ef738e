"""Carries a WebSocket once its handshake has passed the phases like any call."""
