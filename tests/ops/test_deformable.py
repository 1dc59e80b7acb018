from functools import partial

import pytest
import torch
from comparing import assert_same_function
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from mmcv.ops import multi_scale_deform_attn as mmcv_module

from fpt_mmdet.errors import UsageError
from fpt_mmdet.ops import deformable_attention

MMCV_PYTORCH = mmcv_module.multi_scale_deformable_attn_pytorch.__wrapped__


def operands(shapes, batch=2, queries=7, heads=3, points=2, depth=5, device="cpu"):
    value = torch.randn(batch, sum(h * w for h, w in shapes), heads, depth)
    weights = torch.rand(batch, queries, heads, len(shapes), points)
    # Some are beyond the edge. None is on a cell's centre, where the slope jumps, even in bf16.
    locations = (torch.randint(-24, 88, (*weights.shape, 2)) * 2 + 1) / 128
    return [x.to(device) for x in (value, locations, weights)]


def ours(shapes, value, locations, weights, backend="bags"):
    return deformable_attention(value, shapes, locations, weights, backend=backend).flatten(2)


def theirs(shapes, value, locations, weights):
    return MMCV_PYTORCH(value, shapes, locations, weights)


@pytest.mark.parametrize(
    ("backend", "autocast"),
    [("reference", None), ("bags", None), ("bags", torch.float16), ("bags", torch.bfloat16)],
)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    shapes=st.lists(st.tuples(st.integers(1, 13), st.integers(1, 13)), min_size=1, max_size=4),
    sizes=st.tuples(*(st.integers(1, most) for most in (3, 20, 4, 4, 9))),
)
def test_equals_mmcv(device, backend, autocast, shapes, sizes):
    torch.manual_seed(sum(sizes))
    fast, plain = partial(ours, shapes, backend=backend), partial(theirs, shapes)
    assert_same_function(fast, plain, operands(shapes, *sizes, device), autocast)


def test_points_on_cell_centres_get_mmcvs_gradient():
    """That is where an encoder's points start."""
    shapes = [(4, 8)]
    value, locations, weights = operands(shapes, queries=40)
    locations = (torch.randint(-3, 11, locations.shape) + 0.5) / torch.tensor([8, 4])
    assert_same_function(
        partial(ours, shapes), partial(theirs, shapes), [value, locations, weights]
    )


def test_wild_locations_stay_inside_the_table():
    value, locations, weights = operands([(3, 4)])
    locations[:, 0], locations[:, 1], locations[:, 2] = torch.inf, -1e30, torch.nan
    out = ours([(3, 4)], value, locations, weights)
    assert not out[:, :2].any() and out[:, 2].isnan().all() and out[:, 3:].isfinite().all()


def test_shapes_that_disagree_are_refused():
    with pytest.raises(UsageError, match=r"levels of shapes \[\(3, 5\)\]"):
        ours([(3, 5)], *operands([(3, 4)]))


def test_mmcvs_gpu_entry_point_is_served():
    shapes = [(5, 3), (2, 2)]

    def served(value, locations, weights):
        function, sizes = mmcv_module.MultiScaleDeformableAttnFunction, torch.tensor(shapes)
        return function.apply(
            value.bfloat16(), sizes, torch.tensor([0, 15]), locations, weights, 64
        )

    assert_same_function(served, partial(theirs, shapes), operands(shapes), torch.bfloat16)


def test_mmcvs_module_runs_on_our_op(device, monkeypatch):
    module = mmcv_module.MultiScaleDeformableAttention(16, 2, 2, dropout=0, batch_first=True)
    tokens, shapes = torch.randn(2, 19, 16).to(device), torch.tensor([(5, 3), (2, 2)]).to(device)
    places = {"reference_points": torch.rand(2, 19, 2, 2).to(device), "spatial_shapes": shapes}
    places["level_start_index"] = torch.tensor([0, 15]).to(device)
    with monkeypatch.context() as patch:
        patch.delattr(torch.nn.functional, "grid_sample")
        actual = module.to(device)(tokens, **places)
    monkeypatch.setattr(mmcv_module, "multi_scale_deformable_attn_pytorch", MMCV_PYTORCH)
    expected = module.cpu()(tokens.cpu(), **{name: x.cpu() for name, x in places.items()})
    torch.testing.assert_close(actual.cpu(), expected, rtol=1e-4, atol=1e-4)
