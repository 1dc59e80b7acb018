_base_ = "../_base_/sweep_mask-rcnn.py"

title = "Mask R-CNN on COCO: which neck?"
_necks = {
    "FPN": "fpn",
    "PAFPN": "pafpn",
    "BFP": "bfp",
    "CARAFE": "carafe",
    "BiFPN": "bifpn",
    "ASFF": "asff",
    "FPT": "fpt",
    "FPT, as in the paper": "fpt-paper",
    "encoder": "fpt-encoder",
}
variants = {name: f"mask-rcnn_r50_{neck}_1x_coco" for name, neck in _necks.items()}
