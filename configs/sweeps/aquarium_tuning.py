# For the folder that benchmarks.tuning_split makes.
_base_ = "../_base_/sweep_on_cpu.py"

title = "Which learning rate and design, on a split of the training set?"
base = "gfl_r18_fpt_quick"
options = {"train_cfg.max_epochs": 4}
baseline = "FPN, rate 0.0015"

_fpn, _gain = {"config": "gfl_r18_fpn_quick"}, {"model.neck.start_gain": 0.1}
_local, _global = dict(attention="local", mix="constant"), dict(attention="global")
_slow = dict(custom_keys={"neck.transformer": dict(lr_mult=0.1)})
# Each design, and the learning rates that it is tried at.
_designs = {
    "FPN": (_fpn, [0.001, 0.0015, 0.003, 0.006]),
    "FPN, GroupNorm": ({**_fpn, "model.neck.norm_cfg": dict(type="GN", num_groups=8)}, [0.0015]),
    "FPT": ({}, [0.001, 0.0015, 0.003, 0.006]),
    "FPT, no norm": ({"model.neck.norm": None}, [0.001]),
    "FPT, BatchNorm": ({"model.neck.norm": "BN"}, [0.003]),
    "FPT, strictly local": (
        {"model.neck.st": _local, "model.neck.gt": _local, "model.neck.rt": None},
        [0.003],
    ),
    "FPT, transformers at a tenth": ({"optim_wrapper.paramwise_cfg": _slow}, [0.003]),
    "FPT, gain 0.1": (_gain, [0.001, 0.0015, 0.003]),
    "FPT, gain 0.01": ({"model.neck.start_gain": 0.01}, [0.0015]),
    "FPT, gain 0.1, 96 wide": ({**_gain, "model.neck.channels": 96}, [0.0015]),
    "FPT, gain 0.1, all global": (
        {**_gain, "model.neck.st": _global, "model.neck.gt": _global},
        [0.0015],
    ),
    "FPT, gain 0.1, quarter scale": (
        {**_gain, "model.neck.st.scale": 0.0625, "model.neck.gt.scale": 0.0884},
        [0.0015],
    ),
}
variants = {
    f"{name}, rate {rate}": {**design, "optim_wrapper.optimizer.lr": rate}
    for name, (design, rates) in _designs.items()
    for rate in rates
}
