title = "Which transformer carries distant context?"
base = "retinanet_r18_fpt_demo"
seeds = [0, 1, 2]

_st, _gt, _rt = ({f"model.neck.{name}": None} for name in ("st", "gt", "rt"))
variants = {
    "none (FPN)": {**_st, **_gt, **_rt},
    "ST": {**_gt, **_rt},
    "GT": {**_st, **_rt},
    "RT": {**_st, **_gt},
    "ST + GT": _rt,
    "ST + RT": _gt,
    "GT + RT": _st,
    "ST + GT + RT": {},
    "control: convolutions": {"model.neck.type": "ConvControl"},
}
