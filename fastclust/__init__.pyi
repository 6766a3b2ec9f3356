from . import metrics as metrics
from . import plot as plot
from ._core.config import show_config as show_config
from ._core.nearest import nearest as nearest
from .appraisal.quality import QualityIndex as QualityIndex
from .appraisal.stages import three_stage as three_stage
from .classify.bayes import GaussianBayes as GaussianBayes
from .classify.fusion import FusionClassifier as FusionClassifier
from .classify.parzen import ParzenClassifier as ParzenClassifier
from .classify.perceptron import Perceptron as Perceptron
from .classify.prototypes import PrototypeClassifier as PrototypeClassifier
from .cluster.choose_k import choose_k as choose_k
from .cluster.fuzzy import FuzzyCMeans as FuzzyCMeans
from .cluster.kmeans import KMeans as KMeans
from .cluster.minibatch import MiniBatchKMeans as MiniBatchKMeans
from .image.multilevel import MultilevelFCM as MultilevelFCM
from .image.relaxation import relax as relax
from .image.segmentation import segment as segment
from .image.segmenter import ImageSegmenter as ImageSegmenter
from .impute.online import OnlineImputer as OnlineImputer
from .io.models import load as load
from .io.models import save as save
from .kohonen.adaptive import AdaptiveKohonen as AdaptiveKohonen
from .kohonen.competitive import CompetitiveLayer as CompetitiveLayer
from .kohonen.lvq import LVQ as LVQ
from .kohonen.som import SelfOrganizingMap as SelfOrganizingMap

__version__: str
