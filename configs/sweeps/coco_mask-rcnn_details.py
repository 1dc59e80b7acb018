_base_ = "../_base_/sweep_mask-rcnn.py"

title = "Mask R-CNN on COCO: which of FPT's details matter?"
_necks = {
    "default": "fpt",
    "dot product in GT": "fpt-gt-dot",
    "1 part": "fpt-parts1",
    "2 parts": "fpt-parts2",
    "4 parts": "fpt-parts4",
    "8 parts": "fpt-parts8",
    "lateral input": "fpt-lateral",
    "SyncBN": "fpt-syncbn",
    "DropBlock": "fpt-dropblock",
}
variants = {name: f"mask-rcnn_r50_{neck}_1x_coco" for name, neck in _necks.items()}
