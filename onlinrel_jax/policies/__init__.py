"""The built-in policies, one file a family."""
