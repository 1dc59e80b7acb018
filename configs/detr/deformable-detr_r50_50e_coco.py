_base_ = [
    "mmdet::deformable_detr/deformable-detr_r50_16xb2-50e_coco.py",
    "../_base_/runtime.py",
]

model = dict(backbone=dict(init_cfg=dict(checkpoint="hf://timm/resnet50.tv_in1k")))
