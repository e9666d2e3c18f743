"""A simulated accelerator. Its tensors wrap CPU tensors and follow CUDA's rules for mixing devices.

Importing this module registers the backend for the rest of the process, so only a subprocess may import it.
"""

from functools import partial

import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

aten, DEVICE_TYPE = torch.ops.aten, "simulated"
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
HOST_READS = {aten._local_scalar_dense, aten.nonzero, aten.equal, aten._linalg_check_errors}
#: The operations so far that read from the device or copy to it, which a CUDA graph cannot capture.
host_transfers = []


class DeviceModule(backend_registration._DummyBackendModule):
    def get_rng_state(self, device):
        return torch.get_rng_state()

    def set_rng_state(self, state, device):
        torch.set_rng_state(state)

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]


class DeviceTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        tensor = cls._make_wrapper_subclass(cls, values.shape, **layout, dtype=values.dtype, device=DEVICE)
        tensor.cpu_values = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return run_operation(operation, *args, **(kwargs or {}))

    @property
    def data(self):
        return DeviceTensor(self.cpu_values)

    @data.setter
    def data(self, tensor):
        torch.Tensor.data.__set__(self, tensor)
        self.cpu_values = tensor.cpu_values

    def tolist(self):
        return self.cpu().tolist()


def run_operation(operation, /, *args, **kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    has_device_input, name = any(not tensor.is_cpu for tensor in tensors), operation.overloadpacket
    is_mixed = has_device_input and any(tensor.is_cpu and tensor.ndim for tensor in tensors)
    if is_mixed and name is not aten.copy_ and (name not in INDEXING or args[0].is_cpu):
        raise RuntimeError(f"{operation} received tensors on two devices.")
    has_device_output = has_device_input
    if kwargs.get("device") is not None:
        has_device_output, kwargs["device"] = kwargs["device"].type == DEVICE_TYPE, "cpu"
    is_copy = name in (aten._to_copy, aten.copy_) and any(tensor.is_cpu for tensor in tensors)
    if is_mixed or is_copy or name in HOST_READS or has_device_input > has_device_output:
        host_transfers.append(operation)
    cpu_args, cpu_kwargs = tree_map_only(DeviceTensor, lambda tensor: tensor.cpu_values, (args, kwargs))
    result = operation(*cpu_args, **cpu_kwargs)
    if not has_device_output or (name is aten.copy_ and args[0].is_cpu):
        return result
    result = tree_map_only(torch.Tensor, DeviceTensor, result)
    return return_and_correct_aliasing(operation, args, kwargs, result)


class DeviceGenerator(torch.Generator):
    """A CPU generator that reports the requested device."""

    device = None

    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.device = torch.device(device)
        return generator


backend_registration._setup_privateuseone_for_python_backend(DEVICE_TYPE, DeviceModule())
DEVICE = torch.device(DEVICE_TYPE, 0)
fallback, factories = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
fallback.fallback(run_operation, "PrivateUse1")
for factory in (aten.empty.memory_format, aten.empty_strided.default, aten.arange.default, aten.eye.default):
    factories.impl(factory, partial(run_operation, factory), "PrivateUse1")
# A backend in Python has no generator class, and `torch.tensor` bypasses its dispatch.
torch.Generator, create_tensor = DeviceGenerator, torch.tensor
torch.tensor = lambda data, *, device="cpu", **settings: create_tensor(data, **settings).to(device)
