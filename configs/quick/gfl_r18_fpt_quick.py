_base_ = "./gfl_r18_fpn_quick.py"

model = dict(neck=dict(type="FPT", channels=32))
