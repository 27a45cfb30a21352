"""What a lander calls, and what others are shown of landing."""
