"""Find convolution, frozen batch norm, shortcut and ReLU chains in a trunk, and fuse them."""

import inspect
import operator

import torch
import torch.nn.functional as F
from detectron2 import layers
from torch import fx, nn
from torchvision import ops

from fsdet.modeling.kernels import FusedConv

# Exact types: a subclass may pad differently, standardise its weights or add an activation.
_CONVS = (nn.Conv2d, layers.Conv2d)
_FROZEN_NORMS = (ops.FrozenBatchNorm2d, layers.FrozenBatchNorm2d)
# In a ResNet, no one reads a shortcut after its block. Other nets may keep it for later.
_RESNET_BLOCKS = (
    ("detectron2.modeling.backbone.resnet", "BottleneckBlock"),
    ("timm.models.resnet", "Bottleneck"),
    ("timm.models.resnet", "BasicBlock"),
)


def fold_frozen_norms(trunk: nn.Module) -> None:
    """Give each block a fused `forward`. Its modules, and so its state dict, stay as they are."""
    for conv in getattr(trunk, "output_convs", ()):  # an FPN's, which have no norm to fold
        if _is_plain_conv(conv) and conv.norm is None:
            conv.forward = FusedConv(conv).forward
    for block in trunk.modules():
        if not _has_foldable_children(block):
            continue
        try:
            graph = _OneLevelTracer().trace(block)
        except (fx.proxy.TraceError, TypeError, RuntimeError):
            continue  # its control flow depends on the input, so it runs as written
        fused = fx.GraphModule(block, graph)
        is_resnet = (type(block).__module__, type(block).__name__) in _RESNET_BLOCKS
        for node in list(graph.nodes):
            if _is_plain_conv(_module_of(node, fused)):
                _fuse_chain(node, fused, spends_shortcut=is_resnet)
        fused.recompile()
        block.forward = fused.forward


class _OneLevelTracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return True


def _has_foldable_children(block: nn.Module) -> bool:
    children = list(block.children())
    return (
        any(_is_plain_conv(child) for child in children)
        and any(type(getattr(child, "norm", child)) in _FROZEN_NORMS for child in children)
        # A trace would freeze optional arguments, and keep the block's own tensors on one device.
        and len(inspect.signature(block.forward).parameters) == 1
        and not [*block.parameters(recurse=False), *block.buffers(recurse=False)]
    )


def _is_plain_conv(module: nn.Module | None) -> bool:
    return (
        isinstance(module, nn.Conv2d)
        and type(module) in _CONVS
        and module.padding_mode == "zeros"
        and not isinstance(module.padding, str)
        and getattr(module, "activation", None) is None
    )


def _module_of(node: fx.Node | None, block: nn.Module) -> nn.Module | None:
    called = node is not None and node.op == "call_module"
    return block.get_submodule(str(node.target)) if node and called else None


def _fuse_chain(conv_node: fx.Node, block: fx.GraphModule, spends_shortcut: bool) -> None:
    """Replace `conv_node`, and whatever follows it that can be fused, with one `FusedConv`."""
    chain = [conv_node]

    def follower() -> fx.Node | None:
        while len(chain[-1].users) == 1:
            (user,) = chain[-1].users
            if not isinstance(_module_of(user, block), nn.Identity):
                return user
            chain.append(user)
        return None

    conv = block.get_submodule(str(conv_node.target))
    norm = getattr(conv, "norm", None)
    if norm is None and (node := follower()):
        norm = _module_of(node, block)
        chain.append(node)
    if type(norm) not in _FROZEN_NORMS or not isinstance(conv, nn.Conv2d):
        return

    shortcut = []
    if (node := follower()) and node.target is operator.add and len(node.all_input_nodes) == 2:
        shortcut = [other for other in node.all_input_nodes if other is not chain[-1]]
        chain.append(node)
    relu = False
    if node := follower():
        relu = node.target in (F.relu, torch.relu_) or type(_module_of(node, block)) is nn.ReLU
        chain += [node] * relu

    name = f"fused_{conv_node.name}"
    block.add_submodule(name, FusedConv(conv, norm, relu, spends_shortcut))
    with block.graph.inserting_after(chain[-1]):
        chain[-1].replace_all_uses_with(block.graph.call_module(name, (*conv_node.args, *shortcut)))
    for node in reversed(chain):
        block.graph.erase_node(node)
