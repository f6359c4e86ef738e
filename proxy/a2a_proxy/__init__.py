"""Identity, trust policy and an audit trail for unmodified A2A agents."""

__version__ = "0.1.0"
