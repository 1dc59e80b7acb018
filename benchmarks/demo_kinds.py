"""Each attention kind's box AP on the demo's set, through `fpt train`, one core to a run."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from fpt_mmdet.data.context_set import write_context_set
from fpt_mmdet.layers.encoder import ATTENTION_KINDS

from .recording import save


def train(folder: Path, kind: str) -> float:
    command = [sys.executable, "-m", "fpt_cli", "train", "retinanet_r18_fpt-encoder_demo"]
    command += [
        "--data=data",
        f"--work-dir={kind}",
        "--cfg-options",
        f"model.neck.attention={kind}",
    ]
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
    score = json.loads((folder / kind / "metrics.json").read_bytes())[-1]["coco/bbox_mAP"]
    print(kind, score, flush=True)
    return score


def main() -> None:
    kinds = list(ATTENTION_KINDS.module_dict)
    with TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        write_context_set(Path(scratch) / "data")
        scores = dict(zip(kinds, pool.map(partial(train, Path(scratch)), kinds), strict=True))
    save("demo_kinds", {"box_ap": scores})


if __name__ == "__main__":
    main()
