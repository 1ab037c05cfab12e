"""Missions, trajectories and differential flatness."""
