_base_ = "./gfl_r18_fpn_quick.py"

model = dict(
    neck=dict(type="FPTEncoder", num_layers=2, num_heads=3, feedforward_channels=192, dropout=0)
)
