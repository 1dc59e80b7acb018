"""Deformable attention against mmcv's PyTorch version, with every token of C3-C5 as a query."""

import torch

from fpt_mmdet.ops import deformable_attention

from .measuring import Work, forward_or_step, measure, ratio, save

HEADS, DEPTH, POINTS = 8, 32, 4
SPREAD = 3.0  # of the offsets, in cells


def attention(method: str, height: int, width: int, step: bool) -> Work:
    from mmcv.ops.multi_scale_deform_attn import multi_scale_deformable_attn_pytorch as served

    shapes = [(height // stride, width // stride) for stride in (8, 16, 32)]
    axes = [[(torch.arange(side) + 0.5) / side for side in shape] for shape in shapes]
    own = torch.cat([torch.cartesian_prod(*pair) for pair in axes]).flip(-1)
    samples = 1, len(own), HEADS, len(shapes), POINTS
    offsets = SPREAD * torch.randn(*samples, 2) / torch.tensor(shapes).flip(-1)[:, None]
    inputs = [torch.randn(1, len(own), HEADS, DEPTH), own[:, None, None, None] + offsets]
    attend = deformable_attention if method == "ours" else served.__wrapped__
    return forward_or_step(
        lambda v, *rest: attend(v, shapes, *rest), [*inputs, torch.rand(samples)], step
    )


def main() -> None:
    results, ratios = {}, {}
    for size in ((800, 800), (800, 1344)):
        for mode, step in (("forward", False), ("with backward", True)):
            name = f"{size[0]}x{size[1]} {mode}"
            runs = {m: measure(attention, m, *size, step, repeats=7) for m in ("ours", "mmcv")}
            results[name] = runs
            ratios[name] = {
                k: ratio(runs["mmcv"], runs["ours"], k) for k in ("seconds", "extra_mb")
            }
    save("deformable", {"results": results, "ratios": ratios})


if __name__ == "__main__":
    main()
