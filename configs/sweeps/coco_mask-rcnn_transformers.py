_base_ = "../_base_/sweep_mask-rcnn.py"

title = "Mask R-CNN on COCO: which of ST, GT and RT matters?"
_necks = {
    "none (FPN)": "fpn",
    "ST": "fpt-st",
    "GT": "fpt-gt",
    "RT": "fpt-rt",
    "ST + GT": "fpt-st-gt",
    "ST + RT": "fpt-st-rt",
    "GT + RT": "fpt-gt-rt",
    "ST + GT + RT": "fpt",
    "non-local block": "fpt-non-local",
    "control: convolutions": "conv-control",
}
variants = {name: f"mask-rcnn_r50_{neck}_1x_coco" for name, neck in _necks.items()}
