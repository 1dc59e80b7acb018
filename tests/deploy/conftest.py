import pytest

from fpt_mmdet import Predictor


@pytest.fixture(scope="session")
def predictor(trained):
    return Predictor(trained[1] / "epoch_2.pth", score_threshold=0, device="cpu")
