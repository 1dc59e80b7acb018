import shutil
from pathlib import Path

import pytest
from processes import write_config

PROBED = "custom_imports = dict(imports=['fpt_mmdet', 'probes'])\n"


@pytest.fixture
def probed_config(tmp_path):
    """Writes a short config that can use the hooks in probes.py."""
    shutil.copy(Path(__file__).with_name("probes.py"), tmp_path)
    return lambda text="": write_config(tmp_path, PROBED + text)
