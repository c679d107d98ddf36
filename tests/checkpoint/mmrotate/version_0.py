# A small Oriented R-CNN for MMRotate 0.x, unlike its shipped one wherever fsdet can follow.
# ruff: noqa: C408
_base_ = "./shared.py"
angles = "le" + "90"
model = dict(
    type="OrientedRCNN",
    rpn_head=dict(version=angles, bbox_coder=dict(angle_range=angles)),
    roi_head=dict(
        type="OrientedStandardRoIHead",
        bbox_head=dict(
            type="RotatedShared2FCBBoxHead",
            bbox_coder=dict(type="DeltaXYWHAOBBoxCoder", angle_range=angles),
        ),
    ),
    test_cfg=dict(rcnn=dict(nms=dict(iou_thr=0.2))),
)
pixels = dict(mean=[100, 110, 120], std=[50, 55, 60], to_rgb=False)
steps = [
    dict(type="RResize"),
    dict(type="Normalize", **pixels),
    dict(type="Pad", size_divisor=32),
    dict(type="DefaultFormatBundle"),
    dict(type="Collect", keys=["img"]),
]
resizing = dict(type="MultiScaleFlipAug", img_scale=(800, 512), transforms=steps)
data = dict(test=dict(pipeline=[dict(type="LoadImageFromFile"), resizing]))
