"""Dynamic int8 quantization of linear layers, at least twice as fast as float32 on x86 processors."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

# Without VNNI the processor adds two products in 16 bits, and 2 × 255 × 64 is the most that fits.
_MAX_WEIGHT, _MAX_INPUT, _ZERO_POINT = 64, 127, 128
_MIN_IN_FEATURES = 128  # narrower layers gain nothing
_TOLERANCE = 0.15  # of the distance between different inputs' vectors


class QuantizedLinear(nn.Module):
    """Each token has its own scale, so a text's vector does not depend on the rest of its batch."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.scales = layer.weight.abs().amax(1).clamp_min(1e-20) / _MAX_WEIGHT
        quantized = (layer.weight / self.scales[:, None]).round().to(torch.int8)
        self.packed_weight = torch.ops.onednn.qlinear_prepack(quantized, None)
        self.zero_points = torch.zeros(len(quantized), dtype=torch.int64)
        self.bias = torch.zeros_like(self.scales) if layer.bias is None else layer.bias.detach()
        # The half makes the cast round. With two scalar operands, `addcmul` would not use SIMD.
        self.offset = torch.full((layer.in_features,), _ZERO_POINT + 0.5, dtype=torch.float32)

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1])
        max_magnitudes = torch.maximum(rows.amax(1, keepdim=True), rows.amin(1, keepdim=True).neg_())
        row_scales = max_magnitudes.clamp_min_(1e-20).div_(_MAX_INPUT)
        # Two casts are twice as fast as the direct one.
        quantized = torch.addcmul(self.offset, rows, row_scales.reciprocal()).int().byte()
        product = torch.ops.onednn.qlinear_pointwise(
            quantized,
            1.0,
            _ZERO_POINT,
            self.packed_weight,
            self.scales,
            self.zero_points,
            None,
            1.0,
            0,
            torch.float32,
            "none",
            [],
            "",
        )
        return torch.addcmul(self.bias, product, row_scales, out=product).view(*x.shape[:-1], -1)


def quantize_linear_layers(network: nn.Module, probe: Callable[[], Tensor]) -> bool:
    """Quantize in place and return True, unless the output of `probe` changes by more than `_TOLERANCE`.

    Some networks have outlier activations, at whose scale 8 bits round the others to zero.
    """
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    linear_layers = [
        (parent, name, layer)
        for parent in network.modules()
        for name, layer in parent.named_children()
        if type(layer) is nn.Linear and layer.in_features >= _MIN_IN_FEATURES and layer.weight.is_cpu
    ]
    if not (linear_layers and is_x86 and torch.backends.mkldnn.is_available()):
        return False
    expected = probe()
    try:
        for parent, name, layer in linear_layers:
            setattr(parent, name, QuantizedLinear(layer))
        is_within_tolerance = bool(
            (probe() - expected).norm() <= _TOLERANCE * (expected - expected.mean(0)).norm()
        )
    except (AttributeError, RuntimeError):  # the network reads a layer's weight itself
        is_within_tolerance = False
    if not is_within_tolerance:
        for parent, name, layer in linear_layers:
            setattr(parent, name, layer)
    return is_within_tolerance
