"""Starting a program so that it, and all that it starts, ends when we say or when we die."""
