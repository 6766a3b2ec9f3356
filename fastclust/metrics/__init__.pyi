from .centroids import centroid_index as centroid_index
from .dispersion import calinski_harabasz_score as calinski_harabasz_score
from .dispersion import davies_bouldin_score as davies_bouldin_score
from .silhouette import silhouette_samples as silhouette_samples
from .silhouette import silhouette_score as silhouette_score
from .silhouette import simplified_silhouette_score as simplified_silhouette_score
