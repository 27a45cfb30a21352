"""What models were used, by whom and for which task, and what that cost."""
