# Libra R-CNN's neck alone, without its sampler and its loss.
_base_ = "../baselines/mask-rcnn_r50_fpn_1x_coco.py"

bfp = dict(type="BFP", in_channels=256, num_levels=5, refine_level=2, refine_type="non_local")
model = dict(neck=[_base_.model.neck, bfp])
