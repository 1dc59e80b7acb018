_base_ = "../_base_/sweep_mask-rcnn.py"

title = "Mask R-CNN on COCO: which of FPT's details matter?"
variants = {name: f"mask-rcnn_r50_{neck}_1x_coco" for name, neck in _base_._details.items()}
