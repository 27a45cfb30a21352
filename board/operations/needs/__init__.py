"""What needs the person."""
