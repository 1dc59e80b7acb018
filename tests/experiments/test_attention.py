import pytest
import torch
from models import pyramid
from PIL import Image
from processes import Command

from fpt_mmdet import image_sizes
from fpt_mmdet.errors import UsageError
from fpt_mmdet.explain.weights import looks
from fpt_mmdet.layers.encoder import ATTENTION_KINDS
from fpt_mmdet.necks import FPT, FPTEncoder

CHANNELS, SIZE, PLACE = [8, 8], (48, 80), (0.3, 0.6)


def looks_of(neck, level=None, real=SIZE):
    levels = pyramid(SIZE, CHANNELS)
    with image_sizes([real], SIZE):
        return looks(neck.eval(), lambda: neck(levels), PLACE, level)


def test_the_weights_are_a_row_of_the_full_matrix():
    neck = FPT(CHANNELS, 8, 2, channels=8, gt={"attention": "global"})
    gt, seen = neck.transformer.levels["0"].transformers["gt_from_1"], {}
    for name in ("query", "key"):
        getattr(gt, name).register_forward_hook(lambda _, __, out, n=name: seen.update({n: out}))
    found = {(look.kind, look.query): look.weights for look in looks_of(neck)}
    q, k = seen["query"][0, 3, 12].view(4, 1, 2), seen["key"][0].view(-1, 4, 2).transpose(0, 1)
    pi = gt.mix(seen["key"].mean((0, 1, 2))).softmax(0)
    expected = pi @ (-(q - k).square().sum(-1) * 2**-0.5).softmax(-1)
    torch.testing.assert_close(found["GT", 0], expected.view(6, 10))
    assert found["ST", 0].nonzero().tolist() == [[y, x] for y in range(1, 6) for x in range(10, 15)]
    assert found["RT", 1].shape == (8,)


def test_pooled_weights_are_spread_over_real_places_only():
    neck = FPT(CHANNELS, 8, 2, channels=8, st={"attention": "pooled"}, gt=None, rt=None)
    (look,) = looks_of(neck, 0, real=(48, 56))
    assert look.weights[:, :14].sum() == pytest.approx(1) and not look.weights[:, 14:].any()


@pytest.mark.parametrize("kind", ATTENTION_KINDS.module_dict)
def test_every_encoder_kind_gives_weights_that_sum_to_one(kind):
    options = {"type": kind, "points": 1} if kind == "deformable" else kind
    found = looks_of(FPTEncoder(CHANNELS, 8, 2, attention=options, num_layers=1, num_heads=2))
    assert [look.weights.shape for look in found] == [(12, 20), (6, 10)]
    assert sum(look.weights.sum() for look in found) == pytest.approx(1, abs=1e-5)


def test_a_neck_without_attention_says_so():
    with pytest.raises(UsageError, match="no attention to draw"):
        looks_of(FPT(CHANNELS, 8, 2, st=None, gt=None, rt=None))


def test_the_command_draws_from_a_checkpoint_alone(trained, context_data, tmp_path):
    arguments = "attention", trained[1] / "epoch_2.pth", context_data / "val/0001.png"
    Command(*arguments, "--out", "a.png", cwd=tmp_path).succeeds()
    assert Image.open(tmp_path / "a.png").width > 1000
    assert "448 wide" in Command(*arguments, "--point", 500, 3, cwd=tmp_path).fails()
