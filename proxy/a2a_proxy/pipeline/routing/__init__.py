"""Routes, each of which finds the upstreams that a call may go to."""
