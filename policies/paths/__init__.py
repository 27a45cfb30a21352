"""Advisory claims on files, folders and named resources."""
