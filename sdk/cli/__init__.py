"""The `sdk` command, a module to each subcommand."""
