_base_ = "./fcn_r101_ufp_40k_voc12aug.py"

model = dict(neck=[_base_.pyramid, _base_.transformer])
