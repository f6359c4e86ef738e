"""The consent page's data in the store: pending requests, and the grants that users gave."""
