"""What `MODEL.WEIGHTS` names: a whole model, or ImageNet weights for the trunk."""

from pathlib import Path

import huggingface_hub as hub
import timm
from detectron2.checkpoint.c2_model_loading import align_and_update_state_dicts
from detectron2.utils.file_io import PathManager
from fvcore.common.config import CfgNode
from torch import Tensor

from fsdet.checkpoint.model_file import ModelFile, is_model_file
from fsdet.checkpoint.tensor_files import load_weights, read_tensor_file, weights_in
from fsdet.errors import UserError
from fsdet.modeling.backbones.timm_trunk import TimmTrunk, create_features, pixel_statistics
from fsdet.modeling.meta_arch import FewShotRCNN

_HUB_FILE = "model.safetensors"


def starting_model(cfg: CfgNode) -> ModelFile | None:
    """The fsdet model that `MODEL.WEIGHTS` names; None if it names a trunk's weights.

    Weights that cannot be had stop a run here, before its images are read.
    """
    if cfg.MODEL.WEIGHTS == "pretrained" and _has_timm_trunk(cfg):
        _check_hub(cfg.MODEL.TIMM.NAME)
    if cfg.MODEL.WEIGHTS in ("pretrained", "random"):
        return None
    path = _local_path(cfg.MODEL.WEIGHTS)
    content = read_tensor_file(path)
    is_detector = any(name.startswith("roi_heads.") for name in weights_in(content))
    return ModelFile.from_content(content, path) if is_detector or is_model_file(content) else None


def adopt_pixel_statistics(cfg: CfgNode) -> None:
    """Prepare pixels as a timm trunk's weights expect."""
    if _has_timm_trunk(cfg) and cfg.MODEL.TIMM.PIXEL_STATISTICS:
        cfg.MODEL.PIXEL_MEAN, cfg.MODEL.PIXEL_STD = pixel_statistics(cfg.MODEL.TIMM.NAME)
        cfg.INPUT.FORMAT = "RGB"


def load_trunk(model: FewShotRCNN, cfg: CfgNode) -> str:
    """Load the trunk's initial weights, and say where they came from."""
    source, trunk = cfg.MODEL.WEIGHTS, model.backbone.bottom_up
    if source == "random":
        return "random weights"
    if isinstance(trunk, TimmTrunk):
        name = cfg.MODEL.TIMM.NAME
        path = None if source == "pretrained" else _local_path(source)
        load_weights(trunk.body, _timm_weights(name, path), name)
        return f"timm's {name}, from {path.name if path else 'the Hugging Face hub'}"
    if source == "pretrained":
        raise UserError("MODEL.WEIGHTS pretrained is for timm trunks. Give a file, or a URL.")
    path = _local_path(source)
    content = read_tensor_file(path)
    weights = {k: v for k, v in weights_in(content).items() if not k.endswith("_momentum")}
    is_caffe = content.get("__author__", "Caffe2") == "Caffe2" and path.suffix == ".pkl"
    own = trunk.state_dict()
    weights = align_and_update_state_dicts(own, weights, c2_conversion=is_caffe)
    # Caffe2 folded batch norm's running statistics into its scale and shift.
    statistics = tuple(name for name in own if is_caffe and ".running_" in name)
    load_weights(trunk, weights, str(path), may_lack=statistics, may_have=("",))
    return path.name


def trunk_licence(cfg: CfgNode) -> str:
    """Of the weights that `load_trunk` loads, as timm states it; empty where that is not known."""
    if not _has_timm_trunk(cfg) or cfg.MODEL.WEIGHTS == "random":
        return ""
    name = cfg.MODEL.TIMM.NAME
    licence = timm.get_pretrained_cfg_value(name, "license")
    return f"{licence}, as timm states for {name}" if licence else ""


def _has_timm_trunk(cfg: CfgNode) -> bool:
    return cfg.MODEL.BACKBONE.NAME == "build_timm_fpn_backbone"


def _timm_weights(name: str, path: Path | None) -> dict[str, Tensor]:
    overlay = {}
    if path:
        overlay = {"state_dict": weights_in(read_tensor_file(path)), "custom_load": False}
    else:
        _check_hub(name)
    try:
        return create_features(name, pretrained=True, pretrained_cfg_overlay=overlay).state_dict()
    except Exception as error:  # the hub's client and timm raise many kinds
        if path:
            raise UserError(f"{path} does not hold the weights of timm's {name}.") from error
        raise _unfetched(_timm_url(name), error) from error


def _check_hub(name: str) -> None:
    """Ask once for what is not cached. The download would try again for most of a minute."""
    url, repository = _timm_url(name), timm.get_pretrained_cfg_value(name, "hf_hub_id")
    cached = Path(hub.constants.HF_HUB_CACHE, f"models--{repository}".replace("/", "--"))
    if repository and not any(cached.glob("snapshots/*/*")):
        try:
            hub.file_exists(repository, _HUB_FILE)
        except Exception as error:  # which kinds depends on the client's version
            raise _unfetched(url, error) from error


def _timm_url(name: str) -> str:
    if repository := timm.get_pretrained_cfg_value(name, "hf_hub_id"):
        return f"https://huggingface.co/{repository}/resolve/main/{_HUB_FILE}"
    if url := timm.get_pretrained_cfg_value(name, "url"):
        return url
    raise UserError(f"timm has no weights for {name}. Set MODEL.WEIGHTS to a file, or `random`.")


def _unfetched(url: str, error: Exception) -> UserError:
    return UserError(
        f"Cannot fetch {url} ({type(error).__name__}). Download it to any folder, "
        f"and add MODEL.WEIGHTS path/to/{Path(url).name} to the command."
    )


def _local_path(source: str) -> Path:
    if not source:
        raise UserError(
            "MODEL.WEIGHTS is empty. Give a model file, a trunk's weights, `pretrained` for a "
            "timm trunk, or `random`."
        )
    if "://" not in source:
        return Path(source).expanduser()
    try:
        return Path(PathManager.get_local_path(source))
    except (OSError, ValueError, KeyError) as error:
        url = source.replace("detectron2://", "https://dl.fbaipublicfiles.com/detectron2/")
        raise _unfetched(url, error) from error
