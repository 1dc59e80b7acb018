"""The Feature Pyramid Transformer for MMDetection 3.

Import this before `mmdet.models`: it mends the MMDetection stack and registers our modules.
"""

from . import upstream

upstream.install()

from . import necks, ops  # noqa: E402
from .data import dataset  # noqa: E402, F401
from .deploy.predictor import Predictor  # noqa: E402
from .deploy.running import predict_source  # noqa: E402
from .engine import val_loss_hook  # noqa: E402, F401
from .evaluation import coco_metric  # noqa: E402, F401
from .upstream.image_sizes import image_sizes  # noqa: E402
from .version import __version__  # noqa: E402

__all__ = ["Predictor", "__version__", "image_sizes", "necks", "ops", "predict_source"]
