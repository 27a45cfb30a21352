"""Search by meaning. `encoder` and `nearest` need the extra `semantic`, and are imported on first use."""
