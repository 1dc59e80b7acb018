import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is imported

from processes import Command, write_config

from fpt_mmdet.data.context_set import write_context_set
from fpt_mmdet.data.reader import forget_annotations

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def fresh_state():
    torch.manual_seed(0)
    forget_annotations()


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield request.param


@pytest.fixture(scope="session")
def context_data(tmp_path_factory):
    root = tmp_path_factory.mktemp("context")
    write_context_set(root, train=12, val=5)
    return root


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("FPT_TEST_DATA"):
        pytest.skip("set FPT_TEST_DATA to the folder of real data sets")
    return Path(os.environ["FPT_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def trained(tmp_path_factory, context_data):
    """A finished run's config, work directory and output."""
    folder = tmp_path_factory.mktemp("trained")
    config = write_config(folder, "custom_hooks = [dict(type='ValLossHook')]")
    output = Command("train.py", config, "--data", context_data, cwd=folder).succeeds()
    return config, folder / "work_dirs/mine", output
