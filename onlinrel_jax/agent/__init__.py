"""One policy, stepped by hand."""
