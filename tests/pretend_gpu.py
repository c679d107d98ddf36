"""Run as a program, this is `fsdet` on a second device that the processor pretends to be.

As on a GPU, its tensors give no NumPy array, and an operator refuses to mix them with the
processor's. It shows that tensors are in the right place, and nothing about CUDA itself.
"""

import shlex
import sys

import torch
from torch.utils import backend_registration
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
DEVICE = "pretend:0"
CROSSING = {aten.copy_, aten._to_copy}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class Far(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, near):
        far = torch.Tensor._make_wrapper_subclass(
            cls, near.shape, near.stride(), near.storage_offset(), dtype=near.dtype, device=DEVICE
        )
        far.near = near
        return far

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if operator.overloadpacket not in CROSSING:
            checked = (args[0], args[2:]) if operator.overloadpacket in INDEXING else args
            for value in tree_leaves((checked, kwargs)):
                if isinstance(value, torch.Tensor) and value.is_cpu and value.dim():
                    raise RuntimeError(f"{operator} got tensors on two devices")
        stays = (kwargs.pop("device", None) or torch.device(DEVICE)).type != "cpu"
        given = [value for value in tree_leaves((args, kwargs)) if isinstance(value, torch.Tensor)]
        owners = {id(getattr(tensor, "near", tensor)): tensor for tensor in given}
        args, kwargs = tree_map_only(Far, lambda far: far.near, (args, kwargs))

        def wrap(near):
            owner = owners.get(id(near))
            if owner is None:
                return Far(near) if stays else near
            if (owner.shape, owner.stride()) != (near.shape, near.stride()):  # as by `out=`
                owner.data = Far(near)
            return owner

        return tree_map_only(torch.Tensor, wrap, operator(*args, **kwargs))

    def tolist(self):
        return self.near.tolist()

    def data_ptr(self):
        return self.near.data_ptr()

    def __reduce_ex__(self, protocol):
        return self.near.__reduce_ex__(protocol)


class Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]


def install():
    backend_registration._setup_privateuseone_for_python_backend("pretend", Backend())
    for name in ("empty.memory_format", "empty_strided", "triu_indices"):
        packet, _, overload = name.partition(".")
        operator = getattr(getattr(aten, packet), overload or "default")

        def allocate(*args, operator=operator, **kwargs):
            return Far(operator(*args, **kwargs | {"device": "cpu"}))

        torch.library.impl(f"aten::{name}", "PrivateUse1", allocate)

    @torch.library.impl("aten::_copy_from", "PrivateUse1")  # for `torch.tensor(..., device=...)`
    def copy(source, target, non_blocking=False):
        getattr(target, "near", target).copy_(getattr(source, "near", source))
        return target

    from fsdet import runtime

    runtime.choose_device = lambda name="auto": torch.device("cpu" if name == "cpu" else DEVICE)


if __name__ == "__main__":
    install()
    from fsdet.cli.main import main

    for command in sys.argv[1:]:
        assert main(shlex.split(command)) == 0, command
