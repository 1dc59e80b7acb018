_base_ = "../_base_/sweep_on_cpu.py"

title = "Does a trained FPN gain from going on with FPT?"
seeds = [0, 1, 2]
baseline = "then FPN"

_more = {"start_from": "FPN", "train_cfg.max_epochs": 4, "optim_wrapper.optimizer.lr": 5e-4}
variants = {
    "FPN": "gfl_r18_fpn_quick",
    "then FPN": {"config": "gfl_r18_fpn_quick", **_more},
    "then FPT": {"config": "gfl_r18_fpt_quick", **_more},
}
