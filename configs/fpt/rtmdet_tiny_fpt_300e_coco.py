# FPT's transformers after a YOLO-style neck. They start as the identity, so `load_from` may name a
# trained RTMDet.
_base_ = ["mmdet::rtmdet/rtmdet_tiny_8xb32-300e_coco.py", "../_base_/runtime.py"]

transformer = dict(type="PyramidTransformer", in_channels=[96, 96, 96], channels=32)
model = dict(data_preprocessor=dict(pad_size_divisor=32), neck=[_base_.model.neck, transformer])
