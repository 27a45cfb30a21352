"""Read models. Each holds its events, its tables, how events change them, and its queries."""
