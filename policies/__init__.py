"""Rule sets: plain functions of a context that decide, guard and react, with no I/O."""
