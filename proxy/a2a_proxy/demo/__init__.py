"""Two small agents behind two proxies, and the story that `a2a-proxy demo` tells with them."""
