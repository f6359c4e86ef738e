"""Three small agents, each behind a proxy, and the story that `a2a-proxy demo` tells with them."""
