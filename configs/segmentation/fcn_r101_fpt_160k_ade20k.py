_base_ = "./fcn_r101_ufp_160k_ade20k.py"

model = dict(neck=[_base_.pyramid, _base_.transformer])
