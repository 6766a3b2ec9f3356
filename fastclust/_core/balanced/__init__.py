"""K-means under limits on the clusters' sizes."""
