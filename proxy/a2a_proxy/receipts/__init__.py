"""The audit trail: hash chains, checkpoints, queries and the offline verifier."""
