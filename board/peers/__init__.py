"""Moving mail between boards, outside the write lock."""
