"""The gallery file, and everything that changes it."""
