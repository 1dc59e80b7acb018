_base_ = "../_base_/sweep_retinanet.py"

title = "RetinaNet on COCO: what does sparse attention give up?"
_necks = {
    "global": "fpt-global",
    "default": "fpt",
    "pooled": "fpt-pooled",
    "local": "fpt-local",
    "control: strictly local": "fpt-strictly-local",
}
variants = {name: f"retinanet_r50_{neck}_1x_coco" for name, neck in _necks.items()}
