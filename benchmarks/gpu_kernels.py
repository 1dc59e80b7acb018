"""Each op's backends on a GPU, in bf16 with backward, on the levels of 800x1344 images."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from mmengine.device import get_device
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
        if query != key:  # as GT has it
            mask = torch.rand(inputs[1].shape[:2], device=get_device()) < 0.9
            grounding = partial(mixture_attention, similarity="euclidean", key_mask=mask)
            yield f"{name}, Euclidean and masked", _backends(grounding, "sdpa"), inputs
    for key, parts in [(0, 2), (1, 4), (3, 4)]:
        methods = _backends(partial(local_attention, stride=2**key), "tiled")
        yield f"local P2 to P{key + 2}", methods, maps(0, key, 64, parts)

    def sample(value: Tensor, *points: Tensor, backend: str) -> Tensor:
        if backend == "mmcv":  # grid_sample wants one type, and autocast would make it float32
            return deformable.mmcv_version()(value.float(), LEVELS[1:], *points)
        return deformable_attention(value, LEVELS[1:], *points, backend=backend)

    value, *points = deformable.operands(LEVELS[1:])
    yield "deformable C3-C5", _backends(sample, "bags", "mmcv"), [value.bfloat16(), *points]


def _values(function: Callable[..., Tensor], inputs: list[Tensor]) -> list[Tensor]:
    inputs = [x.detach().to(get_device()).requires_grad_() for x in inputs]
    out = function(*inputs)
    return [
        x.detach().float() for x in (out, *torch.autograd.grad(out.float().sin().sum(), inputs))
    ]


def _check_triton(methods: dict[str, Callable[..., Tensor]], inputs: list[Tensor]) -> None:
    """At full size, against the first backend, in the output and every gradient."""
    usual = _values(next(iter(methods.values())), inputs)
    for found, expected in zip(_values(methods["triton"], inputs), usual, strict=True):
        error = (found - expected).norm() / expected.norm()
        assert error < 5e-2, f"off by {error:.3g} of the norm"


def main() -> None:
    side = 8192 if ON_GPU else 256
    a = torch.randn(side, side, device=get_device()).bfloat16()
    ceiling = round(2e-12 * side**3 / min(seconds(lambda: a @ a) for _ in range(5)), 2)
    results: dict[str, dict[str, Any]] = {}
    for name, methods, inputs in _cases():
        results[name] = {}
        for method, function in methods.items():
            try:
                if method == "triton":
                    _check_triton(methods, inputs)
                work = forward_or_step(function, inputs, True)
                results[name][method] = round(min(seconds(work) for _ in range(4)), 6)
            except Exception as error:  # the dense formula may not fit, and the rest still counts
                results[name][method] = f"{type(error).__name__}: {str(error)[:200]}"
            torch.cuda.empty_cache()
        print(name, results[name], flush=True)
        save("gpu_kernels", {"matrix_product_tflops": ceiling, "seconds": results})
    found = (result for case in results.values() for result in case.values())
    sys.exit(any(isinstance(result, str) and "OutOfMemory" not in result for result in found))


if __name__ == "__main__":
    main()
