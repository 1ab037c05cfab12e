"""Symmetry-reduced trajectory tracking for multirotors."""

__version__ = "0.3.0"
