_base_ = "./sweep_coco.py"

published = [
    dict(
        name="FPN, by OpenMMLab",
        source="from the model zoo of MMDetection 3.3, as retinanet_r50_fpn_1x_coco.",
        scores=dict(bbox_mAP=36.5),
    )
]
