"""All that stays frozen: the trunks whose features the heads read, and SAM."""

from typing import Any, Self

import timm
import torch
import torch.nn.functional as F
from fvcore.common.config import CfgNode
from torch import Tensor, nn

from fsdet.dense.sam import Sam
from fsdet.errors import UserError
from fsdet.runtime import has_bfloat16

MULTIPLE = 32  # images are padded to a multiple of the coarsest stride
STRIDE = 8  # of the finest features
_PATCH = 16  # a transformer's input is resized, so that a patch covers this many pixels
_WINDOW = 576  # a transformer sees at most this side at once, since attention is quadratic
_DEPTHS = 4  # evenly spaced blocks of a transformer that are read


class Trunk(nn.Module):
    """A timm model's features, from stride 8 on."""

    def __init__(self, name: str) -> None:
        super().__init__()
        try:
            recipe: Any = timm.get_pretrained_cfg(name, allow_unregistered=False)
            self.is_transformer = bool(recipe.fixed_input_size)
            any_size: Any = {"dynamic_img_size": True} if self.is_transformer else {}
            self.body: Any = timm.create_model(name, num_classes=0, **any_size)
            stages: Any = self.body.feature_info
            self.body.forward_intermediates  # noqa: B018
        except (RuntimeError, TypeError, AttributeError) as error:
            raise UserError(
                f"MODEL.DENSE.TRUNKS: {name} is not a convolutional network or a plain vision "
                "transformer that timm has, such as resnet18.tv_in1k."
            ) from error
        if dict(self.body.named_buffers()).keys() - self.body.state_dict().keys():
            raise UserError(f"MODEL.DENSE.TRUNKS: {name} has values that its weights do not hold.")
        self._mean, self._std = recipe.mean, recipe.std
        if self.is_transformer:
            self._stages = [len(stages) * (depth + 1) // _DEPTHS - 1 for depth in range(_DEPTHS)]
            self.channels = [sum(stages[stage]["num_chs"] for stage in self._stages)]
            self.strides = [_PATCH]
        else:
            self._stages = [i for i, stage in enumerate(stages) if stage["reduction"] >= STRIDE]
            self.channels = [stages[stage]["num_chs"] for stage in self._stages]
            self.strides = [stages[stage]["reduction"] for stage in self._stages]

    def forward(self, images: Tensor) -> list[Tensor]:
        """From (B, 3, H, W) in 0 to 1, a layer-normed (B, rows, columns, channels) a stride."""
        mean, std = (images.new_tensor(v).view(3, 1, 1) for v in (self._mean, self._std))
        images = (images - mean) / std
        return [self._in_windows(images)] if self.is_transformer else self._features(images)

    def _in_windows(self, images: Tensor) -> Tensor:
        count, _, height, width = images.shape
        down, across = (divide_up(side, _WINDOW) for side in (height, width))
        rows, columns = divide_up(height, down * _PATCH), divide_up(width, across * _PATCH)
        padding = (0, across * columns * _PATCH - width, 0, down * rows * _PATCH - height)
        patch = self.body.patch_embed.patch_size[0]
        size = (down * rows * patch, across * columns * patch)
        images = F.interpolate(F.pad(images, padding), size, mode="bilinear")
        windows = images.reshape(count, 3, down, rows * patch, across, columns * patch)
        windows = windows.permute(0, 2, 4, 1, 3, 5).flatten(0, 2)
        maps = torch.cat(self._features(windows), dim=-1)
        maps = maps.reshape(count, down, across, rows, columns, -1).transpose(2, 3)
        maps = maps.reshape(count, down * rows, across * columns, -1)
        return maps[:, : height // _PATCH, : width // _PATCH]

    def _features(self, images: Tensor) -> list[Tensor]:
        images = images.to(next(self.parameters()).dtype, memory_format=torch.channels_last)
        maps = self.body.forward_intermediates(
            images, indices=self._stages, intermediates_only=True
        )
        return [F.layer_norm(level.permute(0, 2, 3, 1), level.shape[1:2]) for level in maps]


class Encoder(nn.Module):
    """Its weights are unset at first. They are stored in bfloat16, whatever it computes in."""

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        dense, self._may_round = cfg.MODEL.DENSE, cfg.SOLVER.AMP.ENABLED
        with torch.device("meta"):
            self.trunks = nn.ModuleList(Trunk(name) for name in dense.TRUNKS)
            self.sam = Sam() if dense.SAM else None
        trunks: Any = self.trunks
        self.channels = [count for trunk in trunks for count in trunk.channels]
        self.strides = [stride for trunk in trunks for stride in trunk.strides]
        if STRIDE not in self.strides:
            raise UserError("MODEL.DENSE.TRUNKS needs a convolutional network, for fine detail.")
        self._set_precision(torch.device("cpu")).to_empty(device="cpu")
        self.requires_grad_(False).eval()
        self.register_state_dict_post_hook(_to_bfloat16)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def dtype(self) -> torch.dtype:
        return next(self.parameters()).dtype

    def placed_on(self, device: torch.device) -> Self:
        """Itself, moved to `device` and in the fastest precision that is allowed there."""
        return self._set_precision(device).to(device)

    def _set_precision(self, device: torch.device) -> Self:
        dtype = torch.bfloat16 if self._may_round and has_bfloat16(device) else torch.float32
        return self.to(dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def prepare(self, pixels: Tensor) -> Tensor:
        """(B, H, W, 3) RGB bytes as (B, 3, H, W) from 0 to 1, padded with grey."""
        images = pixels.to(self.device).permute(0, 3, 1, 2) / 255
        height, width = images.shape[2:]
        return F.pad(images, (0, -width % MULTIPLE, 0, -height % MULTIPLE), value=0.45)

    def forward(self, images: Tensor) -> list[Tensor]:
        """The features of prepared images, in the order of `channels` and `strides`."""
        return [level for trunk in self.trunks for level in trunk(images)]


def divide_up(size: Any, step: Any) -> Any:
    """Rounded up. In a trace sizes are tensors, which `math.ceil` would turn into constants."""
    return (size + step - 1) // step


def _to_bfloat16(_: nn.Module, state: dict[str, Tensor], prefix: str, *__: Any) -> None:
    for name, tensor in state.items():
        if name.startswith(prefix) and tensor.is_floating_point():
            state[name] = tensor.bfloat16()
