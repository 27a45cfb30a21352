"""Every bound that a caller can run into. Units come last in the names."""

KIB = 1024
MIB = 1024 * KIB

CLAIM_MIN_S = 1
CLAIM_DEFAULT_S = 30 * 60
CLAIM_MAX_S = 24 * 3600
KEPT_CLAIM_S = 5 * 60
KEEP_ALIVE_S = 2 * 3600
PARKED_CLAIM_S = 60
# How long after its wait ends a waiter keeps its place.
QUEUE_GRACE_S = 30
RESUMES = 3
ATTEMPTS = 100
DELAY_MAX_S = 366 * 24 * 3600

WAIT_DEFAULT_S = 25
# MCP clients give up on a call after 60 seconds.
WAIT_MAX_S = 50
LOCK_WAIT_S = 10
# For writes that ride along with a read and must not hold it up.
SHORT_LOCK_WAIT_S = 1
# How long past its own time a call may take, if the store does not answer.
LATE_S = 3

DIGEST_TOKENS = 200
PROGRESS_TOKENS = 400
ANSWER_TOKENS = 1000
TITLE_CHARS = 500
NAME_CHARS = 128
REFERENCE_CHARS = 1024
TEXT_BODY_BYTES = 10 * KIB
BODY_BYTES = MIB
FILE_BYTES = 256 * MIB
REQUEST_BYTES = 4 * MIB
JSON_DEPTH = 64
# A longer line of a coding agent's output or transcript is passed over.
CLIENT_LINE_BYTES = 4 * MIB
INDEXED_BYTES = 16 * MIB
QUERY_CHARS = 2000

TASKS_PER_CALL = 5000
TASKS_PER_IMPORT = 50_000
# Of a plan's file. Once read, each takes many times its length, so size alone does not bound memory.
PLAN_LINES = 2_000_000
PLAN_VALUES = 4_000_000
# Of tallyboard.toml.
OPTIONS_BYTES = MIB
ITEMS_PER_CALL = 256
TURNS = 1000
LABELS = 32
SCHEDULES = 250
# Leaves room for the number in the ids of its tasks.
SCHEDULE_NAME_CHARS = 100
LEAST_PRIORITY = 4
PARENT_DEPTH = 64
EVENTS_PER_PAGE = 1000
# Beyond these a landing is not refused: folders stand for their files, and the output's end is kept.
LANDED_FILES = 2000
LANDING_DETAIL_CHARS = 4000

PEERS = 64
PEER_NAME_CHARS = 32
ENVELOPE_BYTES = 2 * MIB
# From one peer, of every kind. More only wait.
ENVELOPES_AN_HOUR = 5000
# What one sync reads of a peer's files in a shared folder.
PEER_FOLDER_FILES = 1000
PEER_FOLDER_BYTES = 64 * MIB

# In one report of one model's usage.
USAGE_TOKENS = 10**11
COST_USD = 10**6

BUDGET_MIN_TOKENS = 100
BUDGET_DEFAULT_TOKENS = 2000
# Of a reply's text within the default budget. Codex has cut what is longer.
TEXT_DEFAULT_BYTES = 10_000
TEXT_DEFAULT_LINES = 255
BRIEF_TOKENS = 1200
BUDGET_MAX_TOKENS = 20_000

# For how many agents a session remembers what they read, and how many entries and tasks for each.
READERS_REMEMBERED = 256
READS_REMEMBERED = 512

# A shared server's defaults.
TOKEN_REQUESTS_A_SECOND = 200
TOKEN_CALLS = 256
TOKEN_STREAMS = 128
SERVER_STREAMS = 2000
LOCAL_STREAMS = 10_000
# How many seconds' worth of requests may come at once.
BURST_S = 5
# From one address.
BAD_TOKENS = 60
BAD_TOKENS_A_SECOND = 1
HEADERS_BYTES = 64 * KIB

# For a look at the caller's repository: each run of git, the commits that are searched for a squashed or
# rebased prerequisite, and the other tasks that a release is told apart from.
GIT_INSPECTION_S = 60
COMMITS_COMPARED = 200
TASKS_COMPARED = 200

GROUP_COMMANDS = 256
REACTION_DEPTH = 8
EXPORT_LINE_BYTES = 16 * MIB
