"""A trained model as a function from images to what is in them."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..config_tree import walk
from ..errors import UsageError, check_choice
from ..evaluation.detections import Detection, read_sample
from .inferencer import Inferencer

# In these, a detection depends on none with a lower score, which they may so drop early.
EARLY_THRESHOLD = ("RetinaNet", "FasterRCNN", "MaskRCNN")


class Predictor(Inferencer):
    """`Predictor(checkpoint)(image)` is a list of `Detection`s, the surest first.

    Args:
        checkpoint: A file, a URL or hf://OWNER/NAME.
        score_threshold: Detections with a lower score are dropped.
        classes: The names of the only classes to keep.
        config: A file or a shipped name, in place of the config in the checkpoint.
        options: Settings to override, as in `--cfg-options`.
        device: By default a GPU, if there is one.
    """

    def __init__(
        self,
        checkpoint: str | Path,
        *,
        score_threshold: float = 0.3,
        classes: Collection[str] | None = None,
        config: str | Path | None = None,
        options: Mapping[str, Any] | None = None,
        device: str | None = None,
    ) -> None:
        if not 0 <= score_threshold <= 1:
            raise UsageError(f"The score threshold must be from 0 to 1, not {score_threshold}.")
        self.score_threshold = score_threshold
        super().__init__(checkpoint, config, options, device)
        names = [classes] if isinstance(classes, str) else classes or self.classes
        for name in names:
            check_choice("Each class to keep", name, self.classes)
        self.wanted = np.isin(self.classes, list(names))

    def _init_model(self, cfg: Any, *arguments: Any) -> Any:
        for _, node in walk(cfg.model.get("test_cfg")):
            if "score_thr" in node:
                early = cfg.model.type in EARLY_THRESHOLD
                just_below = max(0, self.score_threshold - 1e-6)  # MMDetection's test is strict
                node["score_thr"] = just_below if early else min(just_below, node["score_thr"])
        return super()._init_model(cfg, *arguments)

    def __call__(self, image: str | Path | np.ndarray) -> list[Detection]:
        """`image` is a file, or an [H, W, 3] array of bytes in OpenCV's BGR order."""
        if isinstance(image, str | Path):
            image = self.read(image)
        elif not isinstance(image, np.ndarray) or image.shape[2:] != (3,) or image.dtype != "u1":
            raise UsageError("An image must be a path, or a uint8 array [H, W, 3] in BGR order.")
        return self.predict([self.prepare(image)])[0]

    def predict(self, batch: Sequence[dict[str, Any]]) -> list[list[Detection]]:
        """Each item of `batch` is from `prepare`."""
        samples = self.forward(self.collate_fn(batch))
        return [read_sample(s, self.classes, self.score_threshold, self.wanted) for s in samples]
