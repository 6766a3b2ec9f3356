from . import metrics as metrics
from ._core.config import show_config as show_config
from ._core.nearest import nearest as nearest
from .cluster.kmeans import KMeans as KMeans
from .image.segmenter import segment as segment

__version__: str
