"""Symmetry-reduced trajectory tracking for multirotors."""

__version__ = "0.1.0"
