"""Run an ONNX model in ONNX Runtime, and hold it to the PyTorch model's own prediction."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnxruntime
import torch
from mmdet.structures import DetDataSample
from torch import Tensor

from ...errors import UsageError

#: Of a map's largest value. float32 in two libraries differs by about a hundredth of this.
MAP_TOLERANCE = 1e-3
SCORE_TOLERANCE, PIXEL_TOLERANCE = 1e-3, 0.25
#: Rounding can tip a tie in NMS, or at the last place.
TIPPED_SHARE = 0.03


def trial_images(batch: int, height: int, width: int) -> Tensor:
    """Noise at several scales, so that every level has something to tell apart."""
    generator = torch.Generator().manual_seed(0)
    layers = [
        torch.nn.functional.interpolate(
            torch.rand(batch, 3, height // cell + 1, width // cell + 1, generator=generator),
            (height, width),
        )
        for cell in (1, 12, 48)
    ]
    return (255 * (0.1 * layers[0] + 0.3 * layers[1] + 0.6 * layers[2])).round()


def run_onnx(model: bytes | str, **inputs: np.ndarray) -> dict[str, np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, torch.get_num_threads()
    try:
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(None, inputs), strict=True))
    except Exception as error:  # ONNX Runtime's errors share no other base
        shape = list(inputs["images"].shape)
        raise UsageError(f"The export fails in ONNX Runtime on images {shape}: {error}") from None


def _batch(model: Any, images: Tensor) -> dict[str, Any]:
    size = tuple(images.shape[2:])
    about = {"img_shape": size, "ori_shape": size, "scale_factor": (1.0, 1.0)}
    samples = [DetDataSample(metainfo=about) for _ in images]
    return model.data_preprocessor({"inputs": list(images.flip(1)), "data_samples": samples}, False)


class _GotMaps(Exception):
    """Ends a prediction once the neck has run."""


@torch.no_grad()
def torch_maps(model: Any, images: Tensor) -> tuple[Tensor, ...]:
    def stop(_: Any, __: Any, maps: Any) -> None:
        raise _GotMaps(*maps)

    with getattr(model, "neck", model.backbone).register_forward_hook(stop):
        try:
            model(**_batch(model, images), mode="predict")
        except _GotMaps as got:
            return got.args
    raise UsageError(f"{type(model).__name__} cannot be exported: it never calls its neck.")


def compare_maps(model: Any, images: Tensor, outputs: dict[str, np.ndarray]) -> float:
    """The largest difference, as a share of its map's largest value."""
    worst = 0.0
    for level, expected in enumerate(map(Tensor.numpy, torch_maps(model, images))):
        actual = outputs[name := f"level_{level}"]
        if actual.shape != expected.shape:
            raise _differs(images, f"{name} is {actual.shape}, not {expected.shape}")
        error = float(np.abs(actual - expected).max() / max(np.abs(expected).max(), 1e-12))
        if not error <= MAP_TOLERANCE:  # which NaN is not
            raise _differs(images, f"{name} is off by {error:.2g} of its largest value")
        worst = max(worst, error)
    return worst


@contextmanager
def _threshold(settings: Any, value: float) -> Iterator[None]:
    before, settings["score_thr"] = settings.get("score_thr", 0), value
    try:
        yield
    finally:
        settings["score_thr"] = before


@torch.no_grad()
def compare_detections(
    model: Any, images: Tensor, outputs: dict[str, np.ndarray], threshold: float
) -> int:
    """The number of PyTorch's detections."""
    with _threshold(model.bbox_head.test_cfg, threshold):
        samples = model(**_batch(model, images), mode="predict")
    total = 0
    for image, sample in enumerate(samples):
        expected, real = sample.pred_instances.numpy(), outputs["labels"][image] >= 0
        boxes, scores, labels = (
            outputs[name][image][real] for name in ("boxes", "scores", "labels")
        )
        same = expected.labels[:, None] == labels
        same &= np.abs(expected.scores[:, None] - scores) <= SCORE_TOLERANCE
        same &= (np.abs(expected.bboxes[:, None] - boxes) <= PIXEL_TOLERANCE).all(-1)
        alone = max((~same.any(axis)).sum() for axis in (0, 1))
        if alone > TIPPED_SHARE * len(expected):
            raise _differs(images, f"{alone} of {max(same.shape)} detections have no match")
        total += len(expected)
    return total


def _differs(images: Tensor, how: str) -> UsageError:
    return UsageError(
        f"The export differs from PyTorch on images {list(images.shape)}: {how}. It was not saved."
    )
