"""The `onlinrel` command, one module a subcommand."""
