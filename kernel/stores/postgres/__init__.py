"""A board in a PostgreSQL database."""
