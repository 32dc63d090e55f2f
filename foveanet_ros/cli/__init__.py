"""The `foveanet` command: one module for each subcommand."""
