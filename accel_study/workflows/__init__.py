"""Whole-cohort jobs, built on the libraries beside them."""
