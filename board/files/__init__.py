"""What is resolved on the caller's own machine."""
