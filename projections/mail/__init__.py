"""Mail: messages that never change, and what each recipient has read and acknowledged."""
