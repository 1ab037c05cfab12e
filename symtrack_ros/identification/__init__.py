"""Fits a vehicle file to a flight, and finds the symmetries of a vehicle or of its flights."""
