"""Symmetry-reduced trajectory tracking for multirotors."""

__version__ = "0.2.0"
