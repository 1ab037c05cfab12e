"""Symmetry-reduced trajectory tracking for flying robots."""

__version__ = "0.4.0"
