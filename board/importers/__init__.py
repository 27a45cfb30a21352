"""Plans that people already have, read where the caller is and mended into what a board accepts."""
