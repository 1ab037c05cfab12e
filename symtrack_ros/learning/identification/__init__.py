"""Fits a vehicle file to a flight."""
