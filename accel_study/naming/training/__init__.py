"""Trains the naming network. `python -m accel_study.naming.training` runs it."""
