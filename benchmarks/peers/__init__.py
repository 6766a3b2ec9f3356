"""Time fastclust and other libraries on the same arrays and cores."""
