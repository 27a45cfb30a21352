"""The columns of the tables in everyday replies. Commands print them without loading the operations."""

TASKS = ("id", "state", "priority", "topic", "holder", "expires_in_s", "assignee", "labels", "title", "why")
FOUND_TASKS = ("id", "state", "title", "outcome", "digest", "snippet")
ENTRY_DETAILS = (
    "uri",
    "version",
    "tokens",
    "trust",
    "status",
    "successor",
    "contradicts",
    "author",
    "age_s",
    "appended",
    "digest",
    "snippet",
)
THREADS = ("thread", "state", "messages", "agents", "age_s", "subject")
PATHS = ("path", "agent", "shared", "expires_in_s", "host", "branch", "reason")
PATH_QUEUE = ("place", "agent", "paths", "more_paths", "behind", "shared", "reason")
GATES = ("gate", "state", "tasks", "holds", "by", "at", "reason")
SCHEDULES = ("schedule", "when", "next_at", "topic", "last", "state", "title")
BUDGETS = ("setting", "topic", "used", "limit", "state")
