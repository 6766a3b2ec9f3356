"""The exact optimum of k-means in one dimension."""
