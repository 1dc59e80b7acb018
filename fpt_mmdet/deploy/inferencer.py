"""MMDetection's inferencer, for a checkpoint that may come with no config."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from mmcv.transforms import LoadImageFromFile
from mmdet.apis import DetInferencer
from mmdet.datasets import CocoDataset
from mmengine import Config
from mmengine.dataset import Compose, pseudo_collate
from mmengine.registry import MODELS
from mmengine.runner.checkpoint import CheckpointLoader
from torch import nn

from ..config_tree import type_name, walk
from ..data.classes import class_counts, fit_heads
from ..engine.extras import import_extras
from ..engine.options import apply_options
from ..engine.runs import load_config
from ..engine.speed import keep_freed_memory
from ..engine.weights import load_weights, trained_metainfo
from ..errors import UsageError

HUGGING_FACE_DETR = "detr_r50_150e_coco"
LABEL_LOADERS = ("LoadAnnotations", "LoadPanopticAnnotations", "LoadLabelMap")


class Inferencer(DetInferencer):
    """Gives a detector's or a segmentor's `model`, `classes`, `pipeline` and `forward`.

    Args:
        checkpoint: A file, a URL or hf://OWNER/NAME.
        config: A file or a shipped name, in place of the config in the checkpoint.
        options: Settings to override, as in `--cfg-options`.
        device: By default a GPU, if there is one.
    """

    def __init__(
        self,
        checkpoint: str | Path,
        config: str | Path | None = None,
        options: Mapping[str, Any] | None = None,
        device: str | None = None,
    ) -> None:
        self.source = str(checkpoint)
        self.checkpoint = CheckpointLoader.load_checkpoint(self.source, "cpu", logger="silent")
        cfg = self._config(config, options or {})
        self.classes = self._classes(cfg)
        if device is not None:
            _check_device(device)
        keep_freed_memory()
        scope = cfg.get("default_scope") or "mmdet"
        super().__init__(cfg, None, device, scope, show_progress=False)
        del self.checkpoint

    def _config(self, name: str | Path | None, options: Mapping[str, Any]) -> Config:
        meta = self.checkpoint.get("meta") or {}
        if name is None and meta.get("converted_from") == "transformers DETR":
            name = HUGGING_FACE_DETR
        if name is not None:
            return load_config(name, options)
        if "cfg" not in meta:  # the loader has dropped any that is more than plain data
            raise UsageError(
                f"{self.source} holds no config that is safe to use. Name one with --config; a"
                " run's own is saved in its work directory."
            )
        cfg = Config.fromstring(meta["cfg"], ".py")
        import_extras(cfg)
        apply_options(cfg, options)
        return cfg

    def _classes(self, cfg: Config) -> tuple[str, ...]:
        if stored := trained_metainfo(self.checkpoint).get("classes"):
            fit_heads(cfg.model, tuple(stored), ())
            return tuple(stored)
        named = (node["classes"] for _, node in walk(cfg.test_dataloader) if "classes" in node)
        count, coco = max(class_counts(cfg.model).values()), CocoDataset.METAINFO["classes"]
        return tuple(next(named, coco if count == len(coco) else map(str, range(count))))

    def _init_model(self, cfg: Config, weights: None, device: str = "cpu") -> nn.Module:
        settings = copy.deepcopy(cfg.model)
        settings.pop("pretrained", None)
        if cfg.get("data_preprocessor") is not None:  # as the runner does
            settings.setdefault("data_preprocessor", cfg.data_preprocessor)
        model = MODELS.build(settings)
        load_weights(model, self.checkpoint, self.source, fine_tuning=False)
        return model.to(device).eval()

    def _init_pipeline(self, cfg: Config) -> Compose:
        """The test pipeline, from an image's pixels on."""
        loader = cfg.get("test_dataloader") or cfg.get("val_dataloader")
        steps = next((node["pipeline"] for _, node in walk(loader) if node.get("pipeline")), None)
        if not steps or type_name(steps[0]) != "LoadImageFromFile":
            raise UsageError("The config needs a test pipeline that begins with LoadImageFromFile.")
        decoding = {k: v for k, v in steps[0].items() if k in ("color_type", "imdecode_backend")}
        self.decode = LoadImageFromFile(**decoding)
        first = {"type": "LoadImageFromNDArray", "to_float32": steps[0].get("to_float32", False)}
        self.steps = [step for step in steps[1:] if type_name(step) not in LABEL_LOADERS]
        return Compose([first, *self.steps])

    def _init_visualizer(self, cfg: Config) -> None:
        """None: MMDetection's takes longer to draw than a small model takes to predict."""

    def _init_collate(self, cfg: Config) -> Any:
        return pseudo_collate

    def read(self, file: str | Path) -> np.ndarray:
        """An image file's pixels, as testing would load them."""
        return self.decode({"img_path": str(file)})["img"]

    def prepare(self, pixels: np.ndarray) -> dict[str, Any]:
        """One BGR image, as an item of a batch."""
        try:
            return dict(self.pipeline({"img": pixels, "img_id": 0}))
        except cv2.error:
            height, width = pixels.shape[:2]
            raise UsageError(f"An image of {width}x{height} is too thin to resize.") from None


def _check_device(name: str) -> None:
    try:
        torch.empty(0, device=name)
    except (RuntimeError, AssertionError) as error:
        raise UsageError(f"The device {name!r} cannot be used: {error}") from None
