"""Discovering symmetry in our vehicles and their flights, and learning with what was found."""
