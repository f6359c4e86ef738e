"""Keys, DIDs and every signed format. A verifier returns a verified value or raises `Refusal`. No I/O."""
