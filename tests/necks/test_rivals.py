from itertools import product

import pytest
import torch
from mmdet.models.necks import FPN
from models import pyramid, randomise_zeros

from fpt_mmdet.necks import ASFF, FPT, BiFPN, ConvControl, PyramidTransformer
from fpt_mmdet.upstream.mmcv_carafe import carafe

CHANNELS = [8, 12, 16, 20]
LAYOUTS = [{"num_outs": 5}, {"num_outs": 5, "start_level": 1, "add_extra_convs": "on_input"}]


@pytest.mark.parametrize(("kind", "layout"), list(product((ASFF, BiFPN, ConvControl), LAYOUTS)))
def test_a_rival_has_fpns_shapes_at_odd_sizes_and_batch_one(kind, layout):
    levels = pyramid((100, 71), CHANNELS)
    expected = [x.shape for x in FPN(CHANNELS, 16, **layout)(levels)]
    assert [x.shape for x in kind(CHANNELS, 16, **layout)(levels)] == expected


@pytest.mark.parametrize("kind", [ASFF, BiFPN])
def test_a_rival_carries_the_finest_level_to_the_coarsest(kind):
    levels = [x.requires_grad_() for x in pyramid((64, 64), CHANNELS)]
    coarsest = kind(CHANNELS, 16, 4).eval()(levels)[-1]
    assert torch.autograd.grad(coarsest.sum(), levels[0])[0].any()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_control_has_fpts_parameters_and_starts_as_fpn(layout):
    fpn, fpt, control = (kind(CHANNELS, 256, **layout) for kind in (FPN, FPT, ConvControl))
    base, ours, theirs = (sum(p.numel() for p in n.parameters()) for n in (fpn, fpt, control))
    assert theirs - base == pytest.approx(ours - base, rel=0.01)
    control.init_weights()
    control.load_state_dict(fpn.state_dict(), strict=False)
    levels = pyramid((32, 32), CHANNELS)
    torch.testing.assert_close(control(levels), fpn(levels))


def test_a_strictly_local_fpt_sees_nothing_far_away():

    def sees_far(mix, rt):
        local = {"attention": "local", "mix": mix}
        neck = randomise_zeros(PyramidTransformer([8, 8], st=local, gt=local, rt=rt, channels=8))
        levels = [x.requires_grad_() for x in pyramid((16, 160), [8, 8])]
        corner = sum(x[..., 0].sum() for x in neck(levels))
        return any(g[..., -1].any() for g in torch.autograd.grad(corner, levels))

    assert not sees_far("constant", None) and sees_far("keys", None) and sees_far("constant", {})


def test_carafe_is_its_formula():
    size, groups, scale, height, width = 3, 2, 2, 3, 4
    features = torch.randn(2, 6, height, width)
    masks = torch.randn(2, groups * size**2, height * scale, width * scale)
    expected = torch.zeros(2, 6, height * scale, width * scale)
    for c, y, x, dy, dx in product(*map(range, (*expected.shape[1:], size, size))):
        row, column = y // scale + dy - 1, x // scale + dx - 1
        if 0 <= row < height and 0 <= column < width:
            weight = masks[:, (c // 3 * size + dy) * size + dx, y, x]
            expected[:, c, y, x] += weight * features[:, c, row, column]
    torch.testing.assert_close(carafe(features, masks, size, groups, scale), expected)
