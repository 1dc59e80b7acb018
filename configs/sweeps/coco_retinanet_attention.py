_base_ = "../_base_/sweep_retinanet.py"

title = "RetinaNet on COCO: what does sparse attention give up?"
variants = {name: f"retinanet_r50_{neck}_1x_coco" for name, neck in _base_._attention.items()}
