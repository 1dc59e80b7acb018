import json
import os
import shutil
import socket

import pytest
import torch
from processes import Command, metrics


def test_two_ranks_end_with_equal_parameters(tmp_path, context_data, probed_config):
    data = shutil.copytree(context_data, tmp_path / "my data")
    coco = json.loads((data / "annotations/train.json").read_text())
    coco["annotations"] = [record for record in coco["annotations"] if record["image_id"] > 4]
    (data / "annotations/train.json").write_text(json.dumps(coco))
    config = probed_config(
        "custom_hooks = [dict(type='SaveEachRank')]\n"
        "train_dataloader = dict(batch_size=1)\n"
        "model = dict(neck=dict(norm='SyncBN'))"
    )
    output = Command(
        "dist_train.sh", config, 2, "--data", data, "--work-dir=run", cwd=tmp_path
    ).succeeds()
    assert "Epoch(train) [2][6/6]" in output and "each process uses BatchNorm" in output
    ranks = [torch.load(tmp_path / f"run/rank_{rank}.pt") for rank in (0, 1)]
    torch.testing.assert_close(*ranks, rtol=0, atol=0)
    assert ranks[0]["module.neck.transformer.levels.0.fuse.weight"].any()

    arguments = "--data", data, "--cfg-options", "test_dataloader.batch_size=1"
    checkpoint = "run/epoch_2.pth"
    Command(
        "dist_test.sh", config, checkpoint, 2, "--work-dir=two", *arguments, cwd=tmp_path
    ).succeeds()
    Command("test", config, checkpoint, "--work-dir=one", *arguments, cwd=tmp_path).succeeds()
    assert metrics(tmp_path / "two") == metrics(tmp_path / "one")
    assert metrics(tmp_path / "one")[0]["coco/bbox_mAP"] > 0
    # Each rank has BatchNorm statistics of its own, but validation must score those that are saved.
    assert (
        metrics(tmp_path / "one")[0]["coco/bbox_mAP"]
        == metrics(tmp_path / "run")[-1]["coco/bbox_mAP"]
    )


def test_two_nodes_train_mask_rcnn_with_an_image_without_objects(tmp_path, probed_config):
    from coco_files import save

    save(tmp_path / "data"), save(tmp_path / "data", "annotations/val.json", "val")
    base = os.path.join(os.path.dirname(__file__), "../../configs/quick/mask-rcnn_r18_fpt_quick.py")
    (tmp_path / "masks.py").write_text(
        f"_base_ = {base!r}\ncustom_imports = dict(imports=['probes'])\n"
        "custom_hooks = [dict(type='SaveEachRank')]\ntrain_cfg = dict(max_epochs=1)\n"
        "train_dataloader = dict(batch_size=1)\n"
        "model = dict(backbone=dict(init_cfg=None), test_cfg=dict(rpn=dict(max_per_img=20)))"
    )
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = str(server.getsockname()[1])
    nodes = [
        Command(
            *("dist_train.sh", "masks.py", 1, "--data=data", "--work-dir=run"),
            cwd=tmp_path,
            env={"NNODES": "2", "NODE_RANK": rank, "PORT": port, "MASTER_ADDR": "127.0.0.1"},
        )
        for rank in "01"
    ]
    assert "coco/segm_mAP" in "".join(node.succeeds() for node in nodes)
    ranks = [torch.load(tmp_path / f"run/rank_{rank}.pt") for rank in (0, 1)]
    torch.testing.assert_close(*ranks, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("what", "message"),
    [("death", "Rank 1 ended with SIGKILL"), ("nan_loss", "iteration 2: loss_bbox is nan on")],
)
def test_one_ranks_failure_ends_the_job(tmp_path, context_data, probed_config, what, message):
    config = probed_config(f"custom_hooks = [dict(type='Mishap', what={what!r}, at=2)]")
    assert (
        message in Command("dist_train.sh", config, 2, "--data", context_data, cwd=tmp_path).fails()
    )


FAKE_SRUN = """#!/usr/bin/env bash
echo "srun $*"
while [[ $1 == -* ]]; do shift; done
export SLURM_NTASKS=2 SLURM_NODELIST=localhost SLURM_JOB_ID=$$ MASTER_ADDR=127.0.0.1
SLURM_PROCID=1 SLURM_LOCALID=1 "$@" &
SLURM_PROCID=0 SLURM_LOCALID=0 "$@" && wait $!
"""


def test_the_slurm_scripts_on_a_stand_in_for_srun(tmp_path, context_data, probed_config):
    (tmp_path / "srun").write_text(FAKE_SRUN)
    (tmp_path / "srun").chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "GPUS": "2", "SRUN_ARGS": "--a=1 --b"}
    config, data = probed_config("train_cfg = dict(max_epochs=1)"), f"--data={context_data}"
    output = Command(
        "slurm_train.sh", "p", "job", config, "my run", data, cwd=tmp_path, env=env
    ).succeeds()
    assert "--gres=gpu:2 --ntasks=2" in output and "--a=1 --b" in output
    assert "Epoch(train) [1][3/3]" in output
    arguments = "p", "job", config, "my run/epoch_1.pth", data
    assert "coco/bbox_mAP" in Command("slurm_test.sh", *arguments, cwd=tmp_path, env=env).succeeds()


def test_slurm_jobs_get_different_ports(monkeypatch):
    from mmengine.dist import utils

    monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda **_: None)
    ports = set()
    for job, step in (("7", "0"), ("8", "0"), ("7", "1")):
        slurm = {
            "PROCID": "0",
            "LOCALID": "0",
            "NTASKS": "1",
            "NODELIST": "a",
            "JOB_ID": job,
            "STEP_ID": step,
        }
        monkeypatch.setattr(
            os, "environ", {f"SLURM_{name}": value for name, value in slurm.items()}
        )
        utils._init_dist_slurm("gloo")
        ports.add(os.environ["MASTER_PORT"])
    assert len(ports) == 3
