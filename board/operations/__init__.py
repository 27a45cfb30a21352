"""One file for each feature. Each lists what it plugs in, as `PROVIDES`."""
