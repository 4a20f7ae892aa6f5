"""Frozen values and the errors. Imports nothing else from kitlock."""
