"""The subcommands `sdk test`, `sdk report` and `sdk lab`."""
