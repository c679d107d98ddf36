import pickle

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from fsdet.checkpoint.building import build_model
from fsdet.checkpoint.pretrained import load_trunk
from fsdet.errors import UserError
from fsdet.modeling.backbones.folding import fold_frozen_norms
from fsdet.modeling.backbones.timm_trunk import TimmTrunk
from tests.tiny import made_up_input, tiny_config

CONVOLUTIONAL = [
    "test_resnet",
    "resnet10t",
    "res2net50_14w_8s",
    "test_efficientnet",
    "test_convnext",
    "dla34",
]


@pytest.mark.parametrize("name", [*CONVOLUTIONAL, "test_vit", "swin_tiny_patch4_window7_224"])
def test_timm_models_train_at_a_size_they_were_not_made_for(name):
    model = build_model(tiny_config("small", f"MODEL.TIMM.NAME {name}"))
    total = sum(model([made_up_input(0, size=(90, 150))]).values())
    total.backward()
    assert total.isfinite()
    assert any(p.grad is not None and p.grad.any() for p in model.backbone.bottom_up.parameters())


@pytest.mark.parametrize("name", CONVOLUTIONAL)
def test_folding_changes_neither_features_nor_names(name):
    torch.manual_seed(0)
    trunk, images = TimmTrunk(name, freeze_at=2).eval(), torch.randn(1, 3, 64, 96)
    for buffer in trunk.buffers():
        buffer.add_(0.2 * torch.rand_like(buffer))
    names, expected = list(trunk.state_dict()), trunk(images)
    fold_frozen_norms(trunk)
    with torch.no_grad():
        without_gradient = trunk(images)
    for found in (trunk(images), without_gradient):
        for level, features in expected.items():
            assert (found[level] - features).norm() < 1e-5 * features.norm()
    assert list(trunk.state_dict()) == names


def test_a_model_of_one_fixed_size_is_refused_by_name():
    with pytest.raises(UserError, match="maxvit_pico_rw_256 gives no feature maps for images of"):
        TimmTrunk("maxvit_pico_rw_256", freeze_at=2)


def test_the_stem_and_first_stage_are_frozen():
    body = TimmTrunk("resnet18", freeze_at=2).body
    frozen = {name.split(".")[0] for name, p in body.named_parameters() if not p.requires_grad}
    assert frozen == {"conv1", "layer1"}
    assert "forward" not in vars(body.layer1[0])
    fold_frozen_norms(body)
    assert "fused_conv2" in body.layer1[0].forward.__self__.code


def test_pixel_statistics_come_with_the_weights():
    cfg = tiny_config("small", "MODEL.TIMM.NAME vit_small_patch16_224.augreg_in21k")
    assert (cfg.INPUT.FORMAT, cfg.MODEL.PIXEL_MEAN) == ("RGB", [127.5] * 3)
    assert (
        pytest.approx([58.395, 57.12, 57.375])
        == tiny_config("small", "MODEL.TIMM.NAME resnet18.tv_in1k").MODEL.PIXEL_STD
    )
    assert tiny_config("r101").INPUT.FORMAT == "BGR"
    with pytest.raises(UserError, match="timm has no model 'hf-hub:some/thing'"):
        tiny_config("small", "MODEL.TIMM.NAME hf-hub:some/thing")


def test_timm_weights_from_a_local_file(tmp_path):
    source = timm.create_model("test_resnet").eval()
    source.bn1.running_mean.normal_()
    save_file(source.state_dict(), tmp_path / "model.safetensors")
    cfg = tiny_config("small", f"MODEL.WEIGHTS {tmp_path}/model.safetensors")
    model, images = build_model(cfg), torch.randn(1, 3, 64, 64)
    load_trunk(model, cfg)
    torch.testing.assert_close(
        model.backbone.bottom_up(images)["res5"], source.forward_features(images)
    )

    cfg = tiny_config(
        "small", f"MODEL.WEIGHTS {tmp_path}/model.safetensors MODEL.TIMM.NAME resnet10t"
    )
    with pytest.raises(UserError, match="does not hold the weights of timm's resnet10t"):
        load_trunk(build_model(cfg), cfg)


def caffe_name(name):
    """`res2.0.conv1.norm.bias` is `res2_0_branch2a_bn_b` in MSRA's files."""
    for ours, theirs in [
        ("stem.conv1.norm", "res_conv1_bn"),
        ("stem.conv1", "conv1"),
        *((f".conv{i + 1}", f"_branch2{letter}") for i, letter in enumerate("abc")),
        (".shortcut", "_branch1"),
        (".norm", "_bn"),
        ("bn.weight", "bn_s"),
        (".weight", "_w"),
        (".bias", "_b"),
        (".", "_"),
    ]:
        name = name.replace(ours, theirs)
    return name


def test_msra_weights_load_and_a_shallower_net_is_refused(tmp_path):
    cfg = tiny_config("r50", f"MODEL.WEIGHTS {tmp_path}/R-50.pkl")
    model = build_model(cfg)
    trunk, generator = model.backbone.bottom_up, np.random.default_rng(0)
    arrays = {
        name: generator.random(tensor.shape, dtype=np.float32)
        for name, tensor in trunk.state_dict().items()
        if "running" not in name
    }
    blobs = {caffe_name(name): array for name, array in arrays.items()} | {"fc1000_b": np.ones(9)}
    (tmp_path / "R-50.pkl").write_bytes(pickle.dumps(blobs, protocol=2))
    load_trunk(model, cfg)
    assert all(np.array_equal(trunk.state_dict()[name], array) for name, array in arrays.items())

    cfg.MODEL.RESNETS.DEPTH = 101
    with pytest.raises(UserError, match=r"R-50\.pkl does not fit .* lacks res4\.6\."):
        load_trunk(build_model(cfg), cfg)
