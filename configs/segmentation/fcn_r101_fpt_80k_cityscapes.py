_base_ = "./fcn_r101_ufp_80k_cityscapes.py"

model = dict(neck=[_base_.pyramid, _base_.transformer])
