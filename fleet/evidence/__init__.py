"""What this machine can show of a task's work: its diff, and its output while it runs."""
