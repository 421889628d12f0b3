"""A GPU's rules on where tensors live, for machines without one. The arithmetic is the CPU's.

Unlike the meta device it has values, so it can follow a fit. It says nothing of a GPU's kernels.
"""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU = torch.device("cuda", 0)
READS = {"item", "tolist", "nonzero", "unique", "__bool__", "__int__", "__float__", "__index__"}
MAY_MIX = {"copy_", "new_tensor", "view_as", "expand_as", "tensor_split", "__set__", "__deepcopy__"}


def tensors_in(values):
    return [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]


def on_gpu(tensor):
    """The mark is on the storage, so that views share it."""
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def marked(values):
    for tensor in tensors_in(values):
        tensor.untyped_storage().on_gpu = True
    return values


class StandInGpu(TorchFunctionMode):
    """Fails where a GPU would refuse to mix devices, and counts the times the CPU would wait."""

    waits = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        if name == "__get__" and on_gpu(args[0]):
            return GPU if function.__self__.__name__ == "device" else marked(function(*args))
        if name == "cpu":
            return self._moved(args[0], args[0], to_gpu=False)
        if name == "to":
            return self._to(args[0], *args[1:], *kwargs.values())
        if name == "_parse_to":
            return function(*args, **kwargs)
        inputs = tensors_in((args, kwargs))
        to_gpu = any(map(on_gpu, inputs))
        if kwargs.get("device") is not None:
            to_gpu = torch.device(kwargs["device"]).type == "cuda"
            kwargs = kwargs | {"device": "cpu"}
            args = [each.clone() if isinstance(each, torch.Tensor) else each for each in args]
        elif to_gpu:
            self.waits += name in READS
            _check(name, args, inputs)
            if name in ("__getitem__", "copy_"):
                to_gpu = on_gpu(args[0])
        assert not (to_gpu and kwargs.get("generator")), f"{name}: a CPU generator on the GPU"
        output = function(*args, **kwargs)
        return marked(output) if to_gpu else output

    def _to(self, tensor, *targets):
        to_gpu, converted = on_gpu(tensor), tensor
        for target in targets:
            if isinstance(target, torch.Tensor):
                to_gpu, converted = on_gpu(target), converted.to(target.dtype)
            elif isinstance(target, torch.dtype):
                converted = converted.to(target)
            elif isinstance(target, str | torch.device):
                to_gpu = torch.device(target).type == "cuda"
        return self._moved(tensor, converted, to_gpu)

    def _moved(self, tensor, converted, to_gpu):
        if to_gpu != on_gpu(tensor):
            self.waits += 1
            converted = converted.clone()
        return marked(converted) if to_gpu else converted


def _check(name, args, inputs):
    assert name not in ("numpy", "__array__"), "NumPy cannot read a tensor on the GPU"
    if name in ("__getitem__", "__setitem__"):
        # The CPU may index the GPU, but not the other way round.
        indices = [index for index in tensors_in(args[1]) if index.ndim]
        assert on_gpu(args[0]) or not any(map(on_gpu, indices)), "a GPU index into a CPU tensor"
        inputs = tensors_in(args[::2]) if indices else []
    places = {on_gpu(each) for each in inputs if each.ndim or name in ("cat", "stack")}
    assert len(places) < 2 or name in MAY_MIX, f"{name} mixes the CPU and the GPU"
