"""The loop of `Board.work`, which calls a function with each task."""
