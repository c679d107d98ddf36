import pytest

from fsdet.checkpoint.pretrained import trunk_licence
from fsdet.config import get_config
from fsdet.config.loading import merge_file, merge_options, shipped_configs


def config(name, options=""):
    cfg = get_config()
    merge_file(cfg, name)
    merge_options(cfg, options.split())
    return cfg


@pytest.mark.parametrize("name", shipped_configs())
def test_no_shipped_config_fetches_non_commercial_weights(name):
    cfg = config(name)
    if cfg.MODEL.WEIGHTS == "pretrained":
        assert trunk_licence(cfg).startswith(("bsd-3-clause,", "apache-2.0,", "mit,"))
    elif "://" in cfg.MODEL.WEIGHTS:  # Detectron2's model zoo is under CC BY-SA 3.0
        assert cfg.MODEL.WEIGHTS.startswith("detectron2://ImageNetPretrained/MSRA/")


def test_a_trunks_licence_is_that_of_the_weights_it_loads():
    assert trunk_licence(config("small")) == "bsd-3-clause, as timm states for resnet18.tv_in1k"
    restricted = config("small", "MODEL.TIMM.NAME convnextv2_atto.fcmae")
    assert trunk_licence(restricted).startswith("cc-by-nc")
    assert (
        trunk_licence(config("small", "MODEL.WEIGHTS random")) == trunk_licence(config("r50")) == ""
    )
