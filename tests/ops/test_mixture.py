import math
from functools import partial
from itertools import product

import pytest
import torch
from comparing import assert_same_function
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fpt_mmdet.errors import UsageError
from fpt_mmdet.ops import mixture_attention, multi_head_attention
from fpt_mmdet.ops.kernels import mixture_tiled

BACKENDS = ["tiled", "sdpa"]
SIMILARITIES = ["dot", "euclidean"]


def operands(batch, queries, keys, parts, width, value_width, device="cpu"):
    shapes = (queries, parts * width), (keys, parts * width), (keys, value_width)
    tensors = [*(torch.randn(batch, *shape) for shape in shapes), torch.rand(batch, parts)]
    return [x.to(device) for x in tensors]


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("scale", [None, 1.0])
def test_reference_is_the_equation(similarity, scale):
    q, k, v, mix = (x.double() for x in operands(2, 3, 5, 2, 3, 4))
    mask = torch.tensor([[1, 0, 1, 1, 0], [1, 1, 1, 1, 1]]).bool()
    expected = torch.zeros(2, 3, 4).double()
    for b, i, n in product(range(2), range(3), range(2)):
        weights = {}
        for j in mask[b].nonzero().flatten().tolist():
            x, y = q[b, i, 3 * n : 3 * n + 3], k[b, j, 3 * n : 3 * n + 3]
            s = (x * y).sum() if similarity == "dot" else -((x - y) ** 2).sum()
            weights[j] = math.exp((scale or 3**-0.5) * s)
        for j, weight in weights.items():
            expected[b, i] += mix[b, n] * weight / sum(weights.values()) * v[b, j]
    options = {"similarity": similarity, "scale": scale, "key_mask": mask, "backend": "reference"}
    torch.testing.assert_close(mixture_attention(q, k, v, mix, **options), expected)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("autocast", [None, torch.float16, torch.bfloat16])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    shape=st.tuples(*(st.integers(1, most) for most in (3, 230, 70, 5, 9, 20))),
    similarity=st.sampled_from(SIMILARITIES),
    kept=st.sampled_from([None, 0.0, 0.2, 0.8]),
)
def test_backends_equal_the_reference(
    device, monkeypatch, backend, autocast, shape, similarity, kept
):
    monkeypatch.setattr(mixture_tiled, "TILE_SCORES", 1)  # several tiles, the last one partial
    torch.manual_seed(sum(shape))
    mask = None if kept is None else torch.rand(shape[0], shape[2], device=device) < kept
    attend = partial(mixture_attention, similarity=similarity, key_mask=mask)
    fast, plain = partial(attend, backend=backend), partial(attend, backend="reference")
    assert_same_function(fast, plain, operands(*shape, device), autocast)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("shape", [(1, 1500, 900, 2, 32, 48), (1, 600, 4200, 2, 64, 70)])
def test_large_products_and_the_papers_scale(device, backend, similarity, shape):
    attend = partial(mixture_attention, similarity=similarity, scale=1.0)
    fast, plain = partial(attend, backend=backend), partial(attend, backend="reference")
    assert_same_function(fast, plain, operands(*shape, device))


@pytest.mark.parametrize("backend", [*BACKENDS, "reference"])
def test_no_real_key_gives_zeros_and_finite_gradients(device, backend):
    q, k, v, mix = operands(2, 4, 6, 2, 4, 3, device)
    mask = torch.tensor([[False] * 6, [True] * 3 + [False] * 3], device=device)
    k[~mask], v[~mask] = torch.nan, torch.inf
    inputs = [x.requires_grad_() for x in (q, k, v, mix)]
    out = mixture_attention(*inputs, similarity="euclidean", key_mask=mask, backend=backend)
    assert not out[0].any() and out[1].all()
    assert all(x.isfinite().all() for x in torch.autograd.grad(out.sum(), inputs))


@pytest.mark.parametrize("backend", [*BACKENDS, None, "reference"])
def test_only_the_reference_holds_the_score_matrix(device, backend):
    inputs = [x.requires_grad_() for x in operands(1, 3000, 3000, 2, 5, 7, device)]
    mask = torch.rand(1, 3000, device=device) < 0.9
    with torch.profiler.profile(profile_memory=True) as profile:
        out = mixture_attention(*inputs, similarity="euclidean", key_mask=mask, backend=backend)
        out.sum().backward()
    largest = max(
        max(e.self_cpu_memory_usage, e.self_device_memory_usage) for e in profile.events()
    )
    assert largest > 0 and (largest > 3000**2) == (backend == "reference")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"similarity": "cosine"}, "similarity must be one of 'dot', 'euclidean'"),
        ({"backend": "tile"}, "Did you mean 'tiled'"),
        ({"mix": torch.ones(1, 3)}, "must divide the 8 channels"),
        ({"v": torch.ones(1, 4, 3)}, "Expected q"),
        ({"key_mask": torch.ones(1, 5)}, "key_mask must be boolean"),
    ],
)
def test_bad_arguments_are_named(change, message):
    arguments = dict(zip(("q", "k", "v", "mix"), operands(1, 4, 5, 2, 4, 3), strict=True))
    with pytest.raises(UsageError, match=message):
        mixture_attention(**{**arguments, **change})


@pytest.mark.parametrize("tokens", [37, 2100], ids=["fused", "tiled"])
@pytest.mark.parametrize("autocast", [None, torch.bfloat16])
def test_multi_head_attention_equals_the_formula(device, tokens, autocast):
    mask = torch.rand(2, tokens, device=device) < 0.7

    def plain(q, k, v):
        scores = torch.einsum("bihd,bjhd->bhij", q, k) / 5**0.5
        weights = scores.masked_fill(~mask[:, None, None], -torch.inf).softmax(-1)
        return torch.einsum("bhij,bjhd->bihd", weights, v)

    inputs = torch.randn(3, 2, tokens, 2, 5, device=device).unbind()
    assert_same_function(partial(multi_head_attention, key_mask=mask), plain, inputs, autocast)
