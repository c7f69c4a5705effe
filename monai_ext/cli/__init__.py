"""The ``vessels`` command: argument parsing and messages. Each command imports what it needs when it runs."""
