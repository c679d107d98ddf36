"""torchvision's Faster R-CNN with `small`'s layers, anchors and counts of proposals.

Run as MODEL_FOLDER OUT, it exports the model to ONNX.
"""

import sys
from pathlib import Path

import torch
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.resnet import resnet18
from torchvision.ops import FrozenBatchNorm2d


def build(weights: dict[str, torch.Tensor], side: int = 400) -> FasterRCNN:
    """For images of `side` px, which it then does not resize."""
    trunk = resnet18(norm_layer=FrozenBatchNorm2d)
    for frozen in (trunk.conv1, trunk.layer1):
        frozen.requires_grad_(False)
    levels = {f"layer{level + 1}": str(level) for level in range(4)}
    model = FasterRCNN(
        BackboneWithFPN(trunk, levels, [64, 128, 256, 512], out_channels=128),
        min_size=side,
        rpn_pre_nms_top_n_train=1000,
        rpn_post_nms_top_n_train=500,
        rpn_pre_nms_top_n_test=1000,
        rpn_post_nms_top_n_test=500,
        box_head=TwoMLPHead(128 * 7 * 7, 512),
        box_predictor=FastRCNNPredictor(
            512, len(weights["roi_heads.box_predictor.cls_score.bias"])
        ),
        box_batch_size_per_image=128,
        box_detections_per_img=2000,
    )
    model.load_state_dict(weights)
    return model


if __name__ == "__main__":
    folder, out = sys.argv[1:]
    torch.onnx.export(
        build(torch.load(Path(folder, "torchvision.pth"))).eval(),
        ([torch.rand(3, 400, 400)],),
        out,
        input_names=["image"],
        dynamic_axes={"image": [1, 2]},
        dynamo=False,
    )
