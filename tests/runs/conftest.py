import shutil
from pathlib import Path

import pytest
from processes import Command, write_config

PROBED = "custom_imports = dict(imports=['fpt_mmdet', 'probes'])\n"


@pytest.fixture
def probed_config(tmp_path):
    """Writes a short config that can use the hooks in probes.py."""
    shutil.copy(Path(__file__).with_name("probes.py"), tmp_path)
    return lambda text="": write_config(tmp_path, PROBED + text)


@pytest.fixture(scope="session")
def trained(tmp_path_factory, context_data):
    """A finished run's config, work directory and output."""
    folder = tmp_path_factory.mktemp("trained")
    config = write_config(folder, "custom_hooks = [dict(type='ValLossHook')]")
    output = Command("train.py", config, "--data", context_data, cwd=folder).succeeds()
    return config, folder / "work_dirs/mine", output
