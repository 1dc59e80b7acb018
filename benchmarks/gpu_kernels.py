"""Each op's backends on a GPU, in bf16 with backward, on the levels of two 800x1344 images."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from fpt_mmdet.experiments.measuring import forward_or_step, seconds
from fpt_mmdet.ops import deformable_attention, local_attention, mixture_attention

from . import deformable, mixture
from .recording import save

# Without a GPU this is a rehearsal, on maps a tenth as wide.
ON_GPU = torch.cuda.is_available()
LEVELS = [
    (200 // s // (1 if ON_GPU else 10), 336 // s // (1 if ON_GPU else 10)) for s in (1, 2, 4, 8)
]
Case = tuple[str, dict[str, Callable[..., Tensor]], list[Tensor]]


def _backends(op: Callable[..., Tensor], *names: str) -> dict[str, Callable[..., Tensor]]:
    return {name: partial(op, backend=name) for name in (*names, *["triton"] * ON_GPU)}


def _cases() -> Iterator[Case]:
    def maps(query: int, key: int, width: int, parts: int) -> list[Tensor]:
        shapes = LEVELS[query], LEVELS[key], LEVELS[key]
        tensors = [torch.randn(2, *shape, width) for shape in shapes]
        return [x.bfloat16() for x in (*tensors, torch.rand(2, parts))]

    peers = {"dense": mixture.dense, "sdpa, sliced": mixture.sdpa_on_slices}
    for query, key, width, parts in [
        (0, 0, 256, 2),
        (0, 1, 256, 4),
        (1, 1, 256, 2),
        (1, 2, 256, 4),
        (1, 3, 64, 4),
    ]:
        *tensors, mix = maps(query, key, width, parts)
        inputs = [*(x.flatten(1, 2) for x in tensors), mix]
        name = f"mixture P{query + 2} to P{key + 2}, {width} wide, {parts} parts"
        yield name, {**_backends(mixture_attention, "sdpa"), **peers}, inputs
    for key, parts in [(0, 2), (1, 4), (3, 4)]:
        methods = _backends(partial(local_attention, stride=2**key), "tiled")
        yield f"local P2 to P{key + 2}", methods, maps(0, key, 64, parts)

    def sample(value: Tensor, *points: Tensor, backend: str) -> Tensor:
        attend: Any = (
            deformable.mmcv_version()
            if backend == "mmcv"
            else partial(deformable_attention, backend=backend)
        )
        return attend(value, LEVELS[1:], *points)

    yield "deformable C3-C5", _backends(sample, "bags", "mmcv"), deformable.operands(LEVELS[1:])


def main() -> None:
    results: dict[str, dict[str, Any]] = {}
    for name, methods, inputs in _cases():
        results[name] = {}
        for method, function in methods.items():
            try:
                work = forward_or_step(function, inputs, True, torch.bfloat16)
                results[name][method] = round(min(seconds(work) for _ in range(4)), 6)
            except Exception as error:  # the dense formula may not fit, and the rest still counts
                results[name][method] = f"{type(error).__name__}: {str(error)[:200]}"
            torch.cuda.empty_cache()
        print(name, results[name], flush=True)
        save("gpu_kernels", {"seconds": results})
    found = (result for case in results.values() for result in case.values())
    sys.exit(any(isinstance(result, str) and "OutOfMemory" not in result for result in found))


if __name__ == "__main__":
    main()
