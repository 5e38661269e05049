"""The built-in environments, one file a family."""
