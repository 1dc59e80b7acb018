from functools import partial
from itertools import product

import pytest
import torch
from comparing import assert_same_function
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fpt_mmdet.ops import local_attention, masked_grid_pool, masked_pool
from fpt_mmdet.ops.kernels import local_tiled
from fpt_mmdet.ops.projection import add_projection, project


def operands(size, stride, parts, device="cpu"):
    keys = [-(-side // stride) for side in size]
    shapes = (*size, 3 * parts), (*keys, 3 * parts), (*keys, 4)
    return [x.to(device) for x in (*(torch.randn(2, *s) for s in shapes), torch.rand(2, parts))]


@pytest.mark.parametrize("edge", ["mask", "zeros"])
@pytest.mark.parametrize("stride", [1, 2])
def test_reference_is_the_equation(edge, stride):
    q, k, v, mix = (x.double() for x in operands((5, 7), stride, 2))
    mask = torch.rand(k.shape[:3]) < 0.8
    expected = torch.zeros(2, 5, 7, 4).double()
    for b, y, x, n in product(range(2), range(5), range(7), range(2)):
        part, terms = slice(3 * n, 3 * n + 3), []
        for i, j in product(*(range(c // stride - 1, c // stride + 2) for c in (y, x))):
            if 0 <= i < k.shape[1] and 0 <= j < k.shape[2] and mask[b, i, j]:
                terms.append((k[b, i, j, part], v[b, i, j]))
            elif edge == "zeros":
                terms.append((torch.zeros(3), torch.zeros(4)))
        weights = [(-((q[b, y, x, part] - key) ** 2).sum() / 3**0.5).exp() for key, _ in terms]
        for weight, (_, value) in zip(weights, terms, strict=True):
            expected[b, y, x] += mix[b, n] * weight / sum(weights) * value
    options = {"window": 3, "stride": stride, "key_mask": mask, "edge": edge}
    actual = local_attention(q, k, v, mix, similarity="euclidean", backend="reference", **options)
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("autocast", [None, torch.float16, torch.bfloat16])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(
    size=st.tuples(st.integers(1, 19), st.integers(1, 19)),
    stride=st.sampled_from([1, 2, 3, 4, 8]),
    parts=st.integers(1, 4),
    window=st.sampled_from([1, 3, 5]),
    similarity=st.sampled_from(["dot", "euclidean"]),
    edge=st.sampled_from(["mask", "zeros"]),
    kept=st.sampled_from([None, 0.0, 0.6]),
    shared=st.booleans(),
)
def test_tiles_equal_the_reference(
    device, monkeypatch, autocast, size, stride, parts, window, similarity, edge, kept, shared
):
    monkeypatch.setitem(local_tiled.CHUNK_SCORES, "cpu", 5000)  # several chunks
    torch.manual_seed(sum(size))
    inputs = operands(size, stride, parts, device)
    inputs += [torch.randn(2, 3, width, device=device) for width in (3 * parts, 4)]
    mask, shared_mask = (
        None if kept is None else torch.rand(x.shape[:-1], device=device) < kept
        for x in (inputs[1], inputs[4])
    )

    def attend(q, k, v, mix, far_k, far_v, backend="tiled"):
        options = {"window": window, "stride": stride, "similarity": similarity, "edge": edge}
        far = (far_k, far_v, shared_mask) if shared else None
        return local_attention(q, k, v, mix, key_mask=mask, shared=far, backend=backend, **options)

    assert_same_function(attend, partial(attend, backend="reference"), inputs, autocast)


def test_cost_is_linear_in_the_tokens():
    costs = []
    for side in (32, 64):
        with torch.profiler.profile(with_flops=True) as profile:
            local_attention(*operands((side, side), 2, 2), stride=2)
        costs.append(sum(event.flops for event in profile.events() if event.name == "aten::bmm"))
    assert 0 < costs[1] == 4 * costs[0]


def test_pooling_averages_the_real_tokens_of_each_cell():
    x = torch.randn(2, 7, 10, 3)
    mask = torch.ones(2, 7, 10, dtype=torch.bool)
    mask[1, 4:], mask[1, :, 5:] = False, False
    x[~mask] = torch.nan

    pooled, real = masked_pool(x, mask, 3)
    assert real[0].all() and real[1].nonzero().tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
    torch.testing.assert_close(pooled[0, 2, 3], x[0, 6:, 9:].mean((0, 1)))
    torch.testing.assert_close(pooled[1, 0, 1], x[1, :3, 3:5].mean((0, 1)))

    pooled, real = masked_grid_pool(x, mask, 2)
    assert real.all()
    torch.testing.assert_close(pooled[0, 1, 0], x[0, 4:, :5].mean((0, 1)))
    torch.testing.assert_close(pooled[1, 1, 1], x[1, 2:4, 3:5].mean((0, 1)))


def test_the_narrowing_product_equals_the_convolution():
    def plain(level, weight):
        return torch.conv2d(level, weight).movedim(1, 3)

    assert_same_function(project, plain, [torch.randn(2, 40, 67, 71), torch.randn(24, 40, 1, 1)])


def test_the_projection_in_bands_equals_the_convolution():
    def plain(level, weight, bias, *maps):
        return level + torch.conv2d(torch.cat(maps, -1).movedim(3, 1), weight, bias)

    def fast(level, weight, bias, *maps):
        out = add_projection(level, maps, weight, bias)
        assert type(out.grad_fn).__name__ == "_InBandsBackward"
        return out

    shapes = (2, 40, 67, 71), (40, 56, 1, 1), (40,), (2, 67, 71, 24), (2, 67, 71, 32)
    assert_same_function(fast, plain, [torch.randn(shape) for shape in shapes])
