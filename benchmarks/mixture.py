"""Mixture attention at 16384 queries x 4096 keys x 256 channels, and the paper's neck around it."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from fpt_mmdet.engine.runs import load_config
from fpt_mmdet.experiments.measuring import Work, forward_or_step
from fpt_mmdet.experiments.workloads import neck_work
from fpt_mmdet.ops import mixture_attention
from fpt_mmdet.ops.matmul import product

from .recording import measure, save, with_memory_kept, without_onednn

QUERIES, KEYS, CHANNELS, PARTS = 16384, 4096, 256, (2, 4)


def _heads(x: Tensor, parts: int) -> Tensor:
    return x.unflatten(-1, (parts, -1)).transpose(1, 2)


def dense(q: Tensor, k: Tensor, v: Tensor, mix: Tensor) -> Tensor:
    """The formula as a careful user writes it: q is scaled first, and v is met once."""
    q, k = _heads(q, mix.shape[1]), _heads(k, mix.shape[1])
    weights = ((q * q.shape[-1] ** -0.5) @ k.mT).softmax(-1)
    if q.is_cuda:  # cuBLAS is not made for a product with one row and a billion columns
        return (weights * mix[:, :, None, None]).sum(1) @ v
    return (mix[:, None] @ weights.flatten(2)).view_as(weights[:, 0]) @ v


def sdpa_on_slices(q: Tensor, k: Tensor, v: Tensor, mix: Tensor) -> Tensor:
    """The fused kernel wants one width. This cuts v to a part's, where 'sdpa' pads q and k."""
    parts = mix.shape[1]
    q, k, v = (_heads(x, parts) for x in (q, k, v))
    q, k = (x.repeat_interleave(parts, 1) for x in (q, k))
    out = F.scaled_dot_product_attention(q, k, v.repeat(1, parts, 1, 1)).unflatten(
        1, (parts, parts)
    )
    return (out * mix[:, :, None, None, None]).sum(1).transpose(1, 2).flatten(2)


METHODS: dict[str, Callable[..., Tensor]] = {
    "ours": mixture_attention,
    "dense": dense,
    "sdpa, padded": partial(mixture_attention, backend="sdpa"),
    "sdpa, sliced": sdpa_on_slices,
}


def attention(method: str, parts: int, step: bool) -> Work:
    inputs = [torch.randn(1, tokens, CHANNELS) for tokens in (QUERIES, KEYS, KEYS)]
    return forward_or_step(METHODS[method], [*inputs, torch.rand(1, parts)], step)


def ceiling() -> Work:
    """Forward's multiplications, as square products in the fastest kernel that torch has."""
    a, b = torch.randn(2, 2048, 2048)
    return lambda: [product(a, b.T) for _ in range(2 * QUERIES * KEYS * CHANNELS // 2048**3)]


def paper_neck(backend: str | None) -> Work:
    options = {f"model.neck.{part}.backend": backend for part in ("st", "gt")}
    return neck_work(load_config("mask-rcnn_r50_fpt-paper_1x_coco", options), (512, 512), 1, True)


def main() -> None:
    results = {"ceiling": measure(ceiling, repeats=7)}
    for mode, step in (("forward", False), ("with backward", True)):
        for parts in PARTS:
            for method in METHODS:
                repeats = 5 if method == "ours" else 2
                results[f"{mode}/{method}/{parts}"] = measure(
                    attention, method, parts, step, repeats=repeats
                )
            plain = measure(without_onednn, attention, "ours", parts, step, repeats=2)
            results[f"{mode}/ours without oneDNN/{parts}"] = plain
            kept = measure(with_memory_kept, attention, "dense", parts, step, repeats=2, warm_ups=2)
            results[f"{mode}/dense, with freed memory kept/{parts}"] = kept
    results["neck/ours"] = measure(paper_neck, None, repeats=1)
    results["neck/dense"] = measure(paper_neck, "reference", repeats=1)
    save("mixture", {"results": results})


if __name__ == "__main__":
    main()
