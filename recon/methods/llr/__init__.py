"""Cines as a time average and a few waveforms in each stretch of vessel. See `method`."""
