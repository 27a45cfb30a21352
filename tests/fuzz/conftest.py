from tests.fuzz.effort import TIMES

# It is timed, so only `make fuzz` runs it.
collect_ignore = ["test_long_runs.py"] if TIMES == 1 else []
