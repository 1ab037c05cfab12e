"""Vehicle files, states and dynamics."""
