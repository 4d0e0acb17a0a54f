"""Backbones trained from nothing."""
