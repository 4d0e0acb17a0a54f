"""Dual TriNet: its networks, their training, and their graphs."""
