"""Experiments that run several trainings."""
