"""Draining the queue with any program: slots that claim a task, run a command and release the task."""
