_base_ = "./fcn_r18_ufp_quick.py"

model = dict(neck=[_base_.pyramid, _base_.transformer])
