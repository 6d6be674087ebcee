"""One module per command. Each has a `command` and imports the library only when it runs."""
