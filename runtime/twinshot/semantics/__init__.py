"""What a class is said to be, as a vector."""
