"""Learning with a symmetry that was discovered."""
