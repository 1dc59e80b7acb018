# A dilated ResNet-101, the unscathed feature pyramid and an FCN head. Needs the segmentation extra.
_base_ = ["mmseg::_base_/default_runtime.py", "./runtime.py"]

norm_cfg = dict(type="SyncBN")
pyramid = dict(type="mmdet.UnscathedPyramid", in_channels=2048, out_channels=256)
# LGT in place of GT. At equal strides, RT's convolutions have stride 1.
transformer = dict(
    type="mmdet.PyramidTransformer",
    in_channels=[256] * 4,
    strides=[8] * 4,
    st=dict(attention="global"),
    gt=dict(attention="local"),
)
head = dict(type="FCNHead", num_convs=1, concat_input=False, channels=256, norm_cfg=norm_cfg)
model = dict(
    type="EncoderDecoder",
    data_preprocessor=dict(
        type="SegDataPreProcessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
    ),
    backbone=dict(
        type="ResNet",
        depth=101,
        out_indices=(2, 3),
        strides=(1, 2, 1, 1),
        dilations=(1, 1, 2, 4),
        contract_dilation=True,
        norm_cfg=norm_cfg,
        init_cfg=dict(type="Pretrained", checkpoint="hf://timm/resnet101.tv_in1k"),
    ),
    neck=pyramid,
    decode_head=dict(
        **head, in_channels=[256] * 4, in_index=[0, 1, 2, 3], input_transform="resize_concat"
    ),
    # On the backbone's third stage, which follows the pyramid's four maps.
    auxiliary_head=dict(
        **head,
        in_channels=1024,
        in_index=4,
        loss_decode=dict(type="CrossEntropyLoss", loss_weight=0.4),
    ),
    test_cfg=dict(mode="whole"),
)
