"""Episodes through the real runtime, beside the plain centroid."""
