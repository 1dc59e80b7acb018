"""Deformable attention against mmcv's PyTorch version, with every token of C3-C5 as a query."""

from collections.abc import Callable, Sequence
from importlib import import_module

import torch
from torch import Tensor

from fpt_mmdet.experiments.measuring import Work, forward_or_step
from fpt_mmdet.ops import deformable_attention

from .recording import measure, save

HEADS, DEPTH, POINTS = 8, 32, 4
SPREAD = 3.0  # of the offsets, in cells


def mmcv_version() -> Callable[..., Tensor]:
    """From under our bridge."""
    module = import_module("mmcv.ops.multi_scale_deform_attn")
    return module.multi_scale_deformable_attn_pytorch.__wrapped__


def operands(shapes: Sequence[tuple[int, int]]) -> list[Tensor]:
    axes = [[(torch.arange(side) + 0.5) / side for side in shape] for shape in shapes]
    own = torch.cat([torch.cartesian_prod(*pair) for pair in axes]).flip(-1)
    samples = 1, len(own), HEADS, len(shapes), POINTS
    offsets = SPREAD * torch.randn(*samples, 2) / torch.tensor(shapes).flip(-1)[:, None]
    locations = own[:, None, None, None] + offsets
    return [torch.randn(1, len(own), HEADS, DEPTH), locations, torch.rand(samples)]


def attention(method: str, height: int, width: int, step: bool) -> Work:
    shapes = [(height // stride, width // stride) for stride in (8, 16, 32)]
    attend = deformable_attention if method == "ours" else mmcv_version()
    return forward_or_step(lambda v, *points: attend(v, shapes, *points), operands(shapes), step)


def main() -> None:
    results = {
        f"{mode}/{method}": measure(attention, method, 800, 800, step, repeats=7)
        for mode, step in (("forward", False), ("with backward", True))
        for method in ("ours", "mmcv")
    }
    save("deformable", {"results": results})


if __name__ == "__main__":
    main()
