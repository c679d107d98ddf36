# ruff: noqa: C408
model = dict(
    backbone=dict(type="ResNet", depth=18),
    neck=dict(type="FPN", in_channels=[64, 128, 256, 512], out_channels=16, num_outs=5),
    rpn_head=dict(
        type="OrientedRPNHead",
        in_channels=16,
        feat_channels=16,
        anchor_generator=dict(
            type="AnchorGenerator",
            scales=[6],
            ratios=[0.25, 1.5],
            strides=[4, 8, 16, 32, 64],
            center_offset=0.5,
        ),
        bbox_coder=dict(type="MidpointOffsetCoder", target_stds=[1, 0.8, 0.6, 0.9, 0.4, 0.7]),
    ),
    roi_head=dict(
        bbox_roi_extractor=dict(
            type="RotatedSingleRoIExtractor",
            roi_layer=dict(type="RoIAlignRotated", out_size=5, sample_num=3, clockwise=True),
            out_channels=16,
            featmap_strides=[4, 8, 16, 32],
        ),
        bbox_head=dict(
            in_channels=16,
            fc_out_channels=32,
            roi_feat_size=5,
            num_classes=15,
            reg_class_agnostic=True,
            bbox_coder=dict(
                norm_factor=0.5,
                edge_swap=True,
                proj_xy=True,
                target_stds=(0.1, 0.15, 0.2, 0.25, 0.3),
            ),
        ),
    ),
    train_cfg=None,
    test_cfg=dict(
        rpn=dict(
            nms_pre=30, max_per_img=60, nms=dict(type="nms", iou_threshold=0.6), min_bbox_size=0
        ),
        rcnn=dict(score_thr=0.08, max_per_img=40),
    ),
)
