"""The symtrack command: arguments, progress and messages."""
