"""Agent cards as the proxy serves them."""
