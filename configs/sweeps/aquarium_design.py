# Tuning, on the folder that benchmarks.tuning_split makes.
title = "Why does FPT lose at a high learning rate?"
base = "gfl_r18_fpt_quick"
arguments = ["--amp-dtype=bf16", "--channels-last"]
options = {"train_cfg.max_epochs": 4, "optim_wrapper.optimizer.lr": 3e-3}

_local = dict(attention="local", mix="constant")
_slow = dict(custom_keys={"neck.transformer": dict(lr_mult=0.1)})
variants = {
    "gain 0.1": {"model.neck.start_gain": 0.1},
    "slow": {"optim_wrapper.paramwise_cfg": _slow},
    "strictly local": {"model.neck.st": _local, "model.neck.gt": _local, "model.neck.rt": None},
    "BN": {"model.neck.norm": "BN"},
}
