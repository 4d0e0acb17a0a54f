"""Classifying cameras, streams and recordings."""
