"""What an operation is: its arguments, its reply, its schema, and the gateway that serves it."""
