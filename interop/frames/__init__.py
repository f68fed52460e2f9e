"""Pictures and results, which the other folders exchange, and colour conversion."""
