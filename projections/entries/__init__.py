"""Entries: what agents write once and hand over by address, with every version and the links between them."""
