"""The task queue's rules: planning, readiness, claiming and releasing."""
