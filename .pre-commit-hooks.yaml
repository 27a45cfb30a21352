- id: tallyboard-guard
  name: Tallyboard guard
  description: Checks the staged files against other agents' exclusive claims.
  # The Tallyboard that the agents use, not a second copy of another version. Whoever has none passes.
  language: system
  entry: >-
    sh -c 't=$(git config tallyboard.launch || command -v tallyboard);
    if test -x "$t"; then exec "$t" guard;
    elif test -n "$t"; then echo "tallyboard: The commit was not checked against claims: $t is gone.
    Run tallyboard install here again." >&2; fi'
  # The framework's list of files leaves out deletions and the old side of a rename.
  pass_filenames: false
  always_run: true
  # A warning passes, and the framework hides what passing hooks print.
  verbose: true
  stages: [pre-commit]
  minimum_pre_commit_version: "3.2.0"
