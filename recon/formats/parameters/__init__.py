"""Scan parameters as people type them, in sidecars, manifests and flags."""
