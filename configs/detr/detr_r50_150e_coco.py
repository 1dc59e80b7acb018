# For COCO weights, test or fine-tune from hf://facebook/detr-resnet-50.
_base_ = ["mmdet::detr/detr_r50_8xb2-150e_coco.py", "../_base_/runtime.py"]

model = dict(backbone=dict(init_cfg=dict(checkpoint="hf://timm/resnet50.tv_in1k")))
