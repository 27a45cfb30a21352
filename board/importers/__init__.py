"""Plans that people already have, read where the caller is and normalized into what a board accepts."""
