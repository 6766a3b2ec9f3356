"""K-means on a single feature, where the optimum can be found exactly."""
