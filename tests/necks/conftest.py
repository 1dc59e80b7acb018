import pytest

from fpt_mmdet.ops import reference


@pytest.fixture(autouse=True)
def kernels_at_any_size(monkeypatch):
    """These maps are so small that the ops would otherwise pick their references."""
    monkeypatch.setattr(reference, "TINY_SCORES", 0)
