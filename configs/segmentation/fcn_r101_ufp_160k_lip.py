_base_ = [
    "../_base_/segmentation.py",
    "../_base_/lip.py",
    "mmseg::_base_/schedules/schedule_160k.py",
]

model = dict(
    data_preprocessor=dict(size=(473, 473)),
    decode_head=dict(num_classes=20),
    auxiliary_head=dict(num_classes=20),
)
