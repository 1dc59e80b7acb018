_base_ = "./retinanet_r18_fpn_demo.py"

model = dict(
    neck=dict(
        type="FPTEncoder", num_layers=2, num_heads=2, feedforward_channels=64, dropout=0, norm="LN"
    )
)
