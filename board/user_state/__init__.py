"""What is kept in the user's own folders, so that it outlasts a board."""
