"""Exit statuses that the commands share with the entry point."""

EXIT_INTERRUPTED = 130  # the shell's exit status for SIGINT
