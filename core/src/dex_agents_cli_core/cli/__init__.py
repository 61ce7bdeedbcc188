"""Arguments, subcommands and the headless run."""
