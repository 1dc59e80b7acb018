_base_ = "../baselines/retinanet_r50_fpn_1x_coco.py"

model = dict(
    neck=dict(
        _delete_=True,
        type="FPN_CARAFE",
        in_channels=[256, 512, 1024, 2048],
        out_channels=256,
        start_level=1,
        num_outs=5,
    )
)
