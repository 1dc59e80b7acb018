_base_ = "./deformable-detr_r50_50e_coco.py"

model = dict(neck=[_base_.model.neck, dict(type="PyramidTransformer", in_channels=[256] * 4)])
