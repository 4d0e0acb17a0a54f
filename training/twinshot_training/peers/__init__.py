"""Torch eager as a peer in `twinshot benchmark`."""
