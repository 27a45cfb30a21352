"""JSON Schemas, with nothing ever fetched.

The libraries are imported where they are used: they are slow to load, and most boards have no schema.
"""
