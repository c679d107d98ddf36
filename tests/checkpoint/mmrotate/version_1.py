# The same model for MMRotate 1.x.
# ruff: noqa: C408
_base_ = ["shared.py"]
default_scope = "mmrotate"
losses = dict(loss_cls=dict(type="mmdet.CrossEntropyLoss"), loss_bbox=dict(type="mmdet.L1Loss"))
model = dict(
    type="mmdet.FasterRCNN",
    data_preprocessor=dict(
        type="mmdet.DetDataPreprocessor",
        mean=[100, 110, 120],
        std=[50, 55, 60],
        pad_size_divisor=32,
        boxtype2tensor=False,
    ),
    backbone=dict(type="mmdet.ResNet"),
    neck=dict(type="mmdet.FPN"),
    rpn_head=dict(
        anchor_generator=dict(type="mmdet.AnchorGenerator", use_box_type=True),
        bbox_coder=dict(angle_version="le90"),
        loss_cls=dict(type="mmdet.CrossEntropyLoss", use_sigmoid=True),
        loss_bbox=dict(type="mmdet.L1Loss"),
    ),
    roi_head=dict(
        type="mmdet.StandardRoIHead",
        bbox_head=dict(
            type="mmdet.Shared2FCBBoxHead",
            predict_box_type="rbox",
            reg_predictor_cfg=dict(type="mmdet.Linear"),
            cls_predictor_cfg=dict(type="mmdet.Linear"),
            **losses,
            bbox_coder=dict(type="DeltaXYWHTRBBoxCoder", angle_version="le90"),
        ),
    ),
    test_cfg=dict(rcnn=dict(nms=dict(type="nms_rotated", iou_threshold=0.2))),
)
test_pipeline = [
    dict(type="mmdet.LoadImageFromFile"),
    dict(type="mmdet.Resize", scale=(800, 512), keep_ratio=True),
    dict(type="mmdet.PackDetInputs", meta_keys=("ori_shape", "img_shape", "scale_factor")),
]
test_dataloader = dict(dataset=dict(type="DOTADataset", pipeline=test_pipeline))
