_base_ = "../fpt/mask-rcnn_r50_fpt_1x_coco.py"

model = dict(neck=dict(drop_block=dict(block_size=5, keep_prob=0.9)))
