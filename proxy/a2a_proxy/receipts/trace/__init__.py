"""Trees of calls: `search` finds receipts in `sources`, `tree` joins their hops, and `report` prints them."""
