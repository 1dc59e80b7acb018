"""Mixture attention at 16384 queries x 4096 keys x 256 channels, against its peers."""

from functools import partial
from statistics import geometric_mean

import torch
from torch import Tensor

from fpt_mmdet.ops import mixture_attention

from .measuring import Work, forward_or_step, measure, save

QUERIES, KEYS, CHANNELS, PARTS = 16384, 4096, 256, (2, 4)


def dense(q: Tensor, k: Tensor, v: Tensor, mix: Tensor) -> Tensor:
    """The formula as a careful user writes it: q is scaled first, and v is met once."""
    q, k = (x.unflatten(-1, (mix.shape[1], -1)).transpose(1, 2) for x in (q, k))
    weights = ((q * q.shape[-1] ** -0.5) @ k.mT).softmax(-1)
    return (mix[:, None] @ weights.flatten(2)).view_as(weights[:, 0]) @ v


METHODS = {
    "ours": mixture_attention,
    "dense": dense,
    "sdpa": partial(mixture_attention, backend="sdpa"),
}


def attention(method: str, parts: int, step: bool) -> Work:
    inputs = [torch.randn(1, tokens, CHANNELS) for tokens in (QUERIES, KEYS, KEYS)]
    return forward_or_step(METHODS[method], [*inputs, torch.rand(1, parts)], step)  # type: ignore[arg-type]


def main() -> None:
    results, ratios = {}, {}
    for mode, step in (("forward", False), ("with backward", True)):
        runs = {m: [measure(attention, m, parts, step) for parts in PARTS] for m in METHODS}
        runs["ours without oneDNN"] = [
            measure(attention, "ours", p, step, onednn=False) for p in PARTS
        ]
        results[mode] = {m: dict(zip(PARTS, found, strict=True)) for m, found in runs.items()}
        for peer, ours in (("dense", "ours"), ("sdpa", "ours"), ("dense", "ours without oneDNN")):
            pairs = list(zip(runs[peer], runs[ours], strict=True))
            ratios[f"{mode}: {peer} / {ours}"] = {
                key: round(geometric_mean(a[key] / b[key] for a, b in pairs), 2)
                for key in ("seconds", "extra_mb")
            }
    save("mixture", {"results": results, "ratios": ratios})


if __name__ == "__main__":
    main()
