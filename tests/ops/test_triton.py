"""The Triton kernels: on a GPU, or else in Triton's interpreter, which has no bf16."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from comparing import assert_same_function

from fpt_mmdet.errors import UsageError
from fpt_mmdet.ops import deformable_attention, local_attention, mixture_attention

pytest.importorskip("triton")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TYPES = [None, torch.float16, *[torch.bfloat16] * (DEVICE == "cuda")]
pytestmark = pytest.mark.parametrize("where", ["cuda" if DEVICE == "cuda" else "interpreter"])
SHARED_MEMORY = {"80": 166_912, "90": 232_448}  # the most that a block may have, in bytes


def randn(*shape):
    return torch.randn(shape, device=DEVICE)


def random_mask(*shape):
    """The first image has no real key."""
    mask = torch.rand(shape, device=DEVICE) < 0.7
    return mask.index_fill_(0, torch.tensor([0], device=DEVICE), False)


def assert_equals_the_reference(attend, inputs, autocast):
    fast, plain = (partial(attend, backend=backend) for backend in ("triton", "reference"))
    assert_same_function(fast, plain, inputs, autocast)


@pytest.mark.parametrize("autocast", TYPES, ids=str)
@pytest.mark.parametrize(
    ("queries", "keys", "parts", "width", "values", "similarity", "masked"),
    [
        (1, 1, 1, 1, 1, "dot", False),
        (70, 131, 2, 32, 64, "dot", True),
        (67, 70, 4, 16, 20, "euclidean", True),
        (33, 40, 3, 5, 7, "euclidean", False),
        (20, 35, 8, 32, 256, "euclidean", False),
        (20, 35, 1, 256, 256, "dot", True),
    ],
)
def test_mixture(where, autocast, queries, keys, parts, width, values, similarity, masked):
    shapes = (queries, parts * width), (keys, parts * width), (keys, values)
    inputs = [*(randn(2, *shape) for shape in shapes), randn(2, parts).softmax(1)]
    mask = random_mask(2, keys) if masked else None
    attend = partial(mixture_attention, similarity=similarity, key_mask=mask)
    assert_equals_the_reference(attend, inputs, autocast)


@pytest.mark.parametrize("autocast", TYPES, ids=str)
@pytest.mark.parametrize(
    ("stride", "parts", "similarity", "edge", "shared"),
    [
        (1, 2, "dot", "mask", 0),
        (2, 4, "euclidean", "mask", 0),
        (3, 1, "dot", "mask", 5),
        (8, 3, "euclidean", "zeros", 0),
    ],
)
def test_local(where, autocast, stride, parts, similarity, edge, shared):
    keys = -(-5 // stride), -(-10 // stride)
    shapes = (5, 10, 6 * parts), (*keys, 6 * parts), (*keys, 20), (shared, 6 * parts), (shared, 20)
    options = {"stride": stride, "similarity": similarity, "edge": edge}
    options["key_mask"] = random_mask(2, *keys)

    def attend(mix, q, k, v, far_k, far_v, backend):
        far = (far_k, far_v, None) if shared else None
        return local_attention(q, k, v, mix, shared=far, backend=backend, **options)

    inputs = [randn(2, parts).softmax(1), *(randn(2, *shape) for shape in shapes)]
    assert_equals_the_reference(attend, inputs, autocast)


@pytest.mark.parametrize("autocast", TYPES, ids=str)
@pytest.mark.parametrize(("heads", "width"), [(3, 5), (2, 32)])
def test_deformable(where, autocast, heads, width):
    shapes, samples = [(5, 7), (3, 1)], (2, 19, heads, 2, 2)
    locations = (torch.randint(-24, 88, (*samples, 2), device=DEVICE) * 2 + 1) / 128

    def attend(value, *points, backend):
        return deformable_attention(value, shapes, *points, backend=backend)

    assert_equals_the_reference(
        attend, [randn(2, 38, heads, width), locations, randn(*samples)], autocast
    )


def test_what_a_kernel_cannot_take_is_refused(where):
    with pytest.raises(UsageError, match="widths of up to 256"):
        mixture_attention(
            randn(1, 2, 8), randn(1, 2, 8), randn(1, 2, 300), randn(1, 2), backend="triton"
        )


@pytest.mark.parametrize("chip", SHARED_MEMORY)
def test_the_kernels_compile_within_shared_memory(where, chip):
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    script = Path(__file__).with_name("compile_kernels.py")
    run = subprocess.run(
        [sys.executable, script, chip], env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    used = json.loads(run.stdout)
    assert len(used) >= 20 and max(used.values()) > 0
    assert {name: size for name, size in used.items() if size > SHARED_MEMORY[chip]} == {}
