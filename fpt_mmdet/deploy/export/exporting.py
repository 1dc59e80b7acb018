"""Trace a model into ONNX, and write the file once it has passed its checks."""

import json
import logging
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from torch import nn

from ...errors import UsageError
from ...ops.portable import portable_ops
from ...upstream.atomic_saving import write_atomically
from ...version import __version__
from ..inferencer import Inferencer
from .checking import compare_detections, compare_maps, run_onnx, torch_maps, trial_images
from .graphs import DETECTIONS, Features, RetinaNetDetections, is_retinanet
from .nms import TRANSLATIONS

OPSET = 18
THRESHOLD = "score_threshold"
# Batch, height and width. No level of the traced size has a side of 1, which torch would fix.
TRACED = (2, 601, 731)
CHECKED = ((1, 384, 256), (3, 117, 203))
MAX_BYTES = 2**31  # of a protocol buffer


class Exported(NamedTuple):
    outputs: list[str]
    #: The largest difference from PyTorch, as a share of its map's largest value.
    error: float
    #: How many of PyTorch's detections were compared.
    detections: int


def export_model(inferencer: Inferencer, out: Path, *, features_only: bool = False) -> Exported:
    """A whole RetinaNet; or backbone and neck, of any other model or with `features_only`."""
    if out.suffix.lower() != ".onnx":
        raise UsageError(f"--out must end in .onnx, not {out}.")
    out.parent.mkdir(parents=True, exist_ok=True)  # fail now, not after the tracing
    model: Any = inferencer.model.cpu().requires_grad_(False)
    if not hasattr(model, "backbone"):
        raise UsageError(f"{type(model).__name__} cannot be exported: it has no backbone.")
    if sum(p.nbytes for p in model.parameters()) >= MAX_BYTES:
        raise UsageError("The model cannot be exported: its weights take over 2 GiB.")
    whole = is_retinanet(model) and not features_only
    graph = RetinaNetDetections(model) if whole else Features(model)
    maps = [f"level_{i}" for i in range(len(torch_maps(model, trial_images(*CHECKED[1]))))]
    proto = _trace(graph.eval(), [*DETECTIONS, *maps] if whole else maps)

    # With the neck's maps and no threshold, since noise may hold nothing that a model is sure of.
    error, detections, probe = 0.0, 0, proto.SerializeToString()
    for images in (trial_images(*shape) for shape in CHECKED):
        extra = {THRESHOLD: np.zeros((), np.float32)} if whole else {}
        outputs = run_onnx(probe, images=images.numpy(), **extra)
        error = max(error, compare_maps(model, images, outputs))
        detections += compare_detections(model, images, outputs, 0) if whole else 0

    threshold = model.bbox_head.test_cfg.get("score_thr", 0) if whole else 0
    if whole:
        _finish_detector(proto, threshold)
    _describe(proto, inferencer)
    content = proto.SerializeToString()
    if whole:
        compare_detections(model, images, run_onnx(content, images=images.numpy()), threshold)
    write_atomically(out, content)
    return Exported([output.name for output in proto.graph.output], error, detections)


def _trace(graph: nn.Module, outputs: list[str]) -> onnx.ModelProto:
    inputs = {"images": trial_images(*TRACED)}
    free: list[Any] = [dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)]
    if isinstance(graph, RetinaNetDetections):
        inputs[THRESHOLD] = torch.zeros(())
        free.append(None)
    try:
        with _quietly(), portable_ops():
            traced = torch.export.export(
                graph, tuple(inputs.values()), None, dynamic_shapes=free, strict=False
            )
            program = torch.onnx.export(
                traced,
                input_names=list(inputs),
                output_names=outputs,
                opset_version=OPSET,
                dynamo=True,
                custom_translation_table=TRANSLATIONS,
                verbose=False,
            )
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(_refusal(error)) from error
    assert program is not None
    shape: Any = program.model.graph.inputs[0].shape
    program.rename_axes({shape[0]: "batch", shape[2]: "height", shape[3]: "width"})
    proto = program.model_proto
    for node in proto.graph.node:  # stack traces, with this machine's paths
        del node.metadata_props[:]
    del proto.graph.metadata_props[:]
    return proto


@contextmanager
def _quietly() -> Iterator[None]:
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(), redirect_stderr(StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(logging.NOTSET)


def _refusal(error: BaseException) -> str:
    """Names the innermost module that was running."""
    owners = (frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__))
    modules = [type(m) for m in owners if isinstance(m, nn.Module)]
    names = [kind.__name__ for kind in modules if not kind.__module__.startswith("torch")]
    while error.__cause__ is not None:
        error = error.__cause__
    reason = (str(error).strip() or type(error).__name__).splitlines()[0][:300]
    subject = names[-1] if names else "The model"
    return f"{subject} cannot be exported at a free size: {reason} (FPT_TRACEBACK=1 shows where.)"


def _finish_detector(proto: onnx.ModelProto, threshold: float) -> None:
    del proto.graph.output[len(DETECTIONS) :]
    del proto.graph.input[1:]
    value = onnx.numpy_helper.from_array(np.array(threshold, np.float32), THRESHOLD)
    proto.graph.initializer.append(value)


def _describe(proto: onnx.ModelProto, inferencer: Inferencer) -> None:
    about = {
        "classes": json.dumps(inferencer.classes),
        "test_pipeline": json.dumps(inferencer.steps, default=str),
        "fpt_mmdet": __version__,
    }
    onnx.helper.set_model_props(proto, about)
