"""Scores. Imports no torch, so that scoring files starts quickly."""
