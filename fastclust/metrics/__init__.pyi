from .centroids import centroid_index as centroid_index
from .silhouette import silhouette_samples as silhouette_samples
from .silhouette import silhouette_score as silhouette_score
from .silhouette import simplified_silhouette_score as simplified_silhouette_score
