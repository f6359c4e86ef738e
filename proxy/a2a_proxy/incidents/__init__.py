"""What an operator changes while the proxy runs: blocks and revocations. Each change leaves a receipt."""
