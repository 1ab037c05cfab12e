"""Finds linear symmetries of an MDP from its transitions and rewards alone."""
