_base_ = "../_base_/sweep_mask-rcnn.py"

title = "Mask R-CNN on COCO: what does sparse attention give up?"
_necks = {
    "global": "fpt-global",
    "default": "fpt",
    "pooled": "fpt-pooled",
    "local": "fpt-local",
    "control: strictly local": "fpt-strictly-local",
}
variants = {name: f"mask-rcnn_r50_{neck}_1x_coco" for name, neck in _necks.items()}
