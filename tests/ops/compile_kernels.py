"""Compile the kernels for one NVIDIA chip, with no GPU, and print each one's shared memory."""

import json
import sys

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from fpt_mmdet.ops import deformable_attention, local_attention, mixture_attention
from fpt_mmdet.ops.kernels import deformable_triton, local_triton, mixture_triton

TYPES = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16", "int32": "i32", "int64": "i64"}
used = {}


def compile_instead(kernel, grid, *arguments, **constants):
    """With the arguments of a real launch, and the alignment that lets Triton pipeline loads."""
    options = {key: constants.pop(key) for key in ("num_warps", "num_stages") if key in constants}
    signature, aligned = dict.fromkeys(kernel.arg_names, "constexpr"), {}
    for place, (name, value) in enumerate(zip(kernel.arg_names, arguments, strict=False)):
        if value is None:
            constants[name] = None
        elif isinstance(value, float):
            signature[name] = "fp32"
        else:
            pointer = isinstance(value, torch.Tensor)
            signature[name] = "*" + TYPES[str(value.dtype)[6:]] if pointer else "i32"
            aligned[place,] = [["tt.divisibility", 16]]
    source = ASTSource(kernel, signature, constants, aligned)
    compiled = triton.compile(source, GPUTarget("cuda", int(sys.argv[1]), 32), options)
    used[f"{kernel.__name__} {arguments[0].dtype} {constants}"] = compiled.metadata.shared


def step(attend, dtype, *shapes):
    inputs = [torch.zeros(shape, dtype=dtype, requires_grad=True) for shape in shapes]
    attend(*inputs, backend="triton").sum().backward()


def deformable(value, *points, backend):
    return deformable_attention(value, [(4, 4)] * 3, *points, backend=backend)


for module in (mixture_triton, local_triton, deformable_triton):
    module.launch = compile_instead
bf16, fp16, fp32 = torch.bfloat16, torch.float16, torch.float32
# The default's shapes, the paper's, and the widest that each kernel takes.
for dtype, width, parts in [
    (bf16, 64, 4),
    (bf16, 256, 2),
    (fp16, 256, 4),
    (bf16, 256, 32),
    (fp32, 256, 2),
]:
    step(mixture_attention, dtype, *[(1, 32, width)] * 3, (1, parts))
for dtype, width, parts, window in [(bf16, 64, 2, 5), (fp16, 256, 1, 7), (fp32, 64, 4, 5)]:
    attend = lambda *x, window=window, **options: local_attention(*x, window=window, **options)  # noqa: E731
    step(attend, dtype, *[(1, 8, 8, width)] * 3, (1, parts))
for dtype in (bf16, fp32):
    step(deformable, dtype, (1, 48, 8, 32), (1, 16, 8, 3, 4, 2), (1, 16, 8, 3, 4))
print(json.dumps(used))
