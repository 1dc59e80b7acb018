# Tuning, on the folder that benchmarks.tuning_split makes.
title = "Which learning rate suits each neck?"
arguments = ["--amp-dtype=bf16", "--channels-last"]
options = {"train_cfg.max_epochs": 4}
variants = {"FPN": "gfl_r18_fpn_quick", "FPT": "gfl_r18_fpt_quick"}
grid = {"optim_wrapper.optimizer.lr": {"0.003": 3e-3, "0.006": 6e-3, "0.0015": 1.5e-3}}
