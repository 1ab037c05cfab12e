"""Flight logs: recording and reading them, their metrics and reports, and replay."""
