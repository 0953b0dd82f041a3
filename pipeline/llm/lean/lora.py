"""Frozen linear layers with a LoRA adapter, and their backward pass.

Autograd would keep each layer's input, a float32 copy of it and a dropout mask. Here layers that
read the same input go together, and that input is made again from what came before it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

POOL = 2**20
ROW_SHIFT = 37


@cache
def _pool(dropout: float, dtype: torch.dtype, device: torch.device, size: int) -> Tensor:
    draws = torch.rand(size, generator=torch.Generator().manual_seed(0))
    return (draws >= dropout).to(device, dtype)


def dropout_mask(x: Tensor, dropout: float) -> Tensor:
    """Zeros and ones, as overlapping windows at a random place in one long random row.

    The entries of any one row or column are independent. Drawing them all is slow.
    """
    rows, width = x.shape
    size = POOL * (2 + (rows * ROW_SHIFT + width) // POOL)
    offset = int(torch.randint(POOL, ()))
    return _pool(dropout, x.dtype, x.device, size).as_strided(x.shape, (ROW_SHIFT, 1), offset)


def unpack_scales(layer: Any) -> None:
    """NF4's scales are quantised too. Unpacked once, they spare two kernels at every use."""
    state = getattr(layer.weight, "quant_state", None)
    if state and state.nested:
        from bitsandbytes.functional import dequantize_blockwise

        state.absmax = (dequantize_blockwise(state.absmax, state.state2) + state.offset).float()
        state.nested, state.state2, state.offset = False, None, None


def _weight(layer: Any, dtype: torch.dtype) -> Tensor:
    weight: Any = layer.weight
    if state := getattr(weight, "quant_state", None):
        from bitsandbytes.functional import dequantize_4bit

        weight = dequantize_4bit(weight.data, state)
    return weight.to(dtype)  # type: ignore[no-any-return]


@dataclass
class _Group:
    """Layers with one input, which `before` makes."""

    before: Callable[..., Tensor]
    bases: list[Any]
    scale: float
    dropout: float
    mask: Tensor | None = None

    def dropped(self, x: Tensor) -> Tensor:
        if self.dropout and self.mask is None:
            self.mask = dropout_mask(x, self.dropout)
        return x if self.mask is None else x * self.mask


class _Lora(torch.autograd.Function):
    """For each layer, x W' + bias + scale dropout(x) A' B', with W and the bias frozen.

    The tensors are the inputs of `before`, then each layer's A, then each layer's B.
    """

    @staticmethod
    def forward(ctx: Any, group: _Group, *tensors: Tensor) -> Any:
        count = len(group.bases)
        inputs, a_parts, bs = tensors[: -2 * count], tensors[-2 * count : -count], tensors[-count:]
        x = group.before(*inputs)
        a = (torch.cat(a_parts) if count > 1 else a_parts[0]).to(x.dtype)
        bs = tuple(b.to(x.dtype) for b in bs)
        low = (group.dropped(x) @ a.T).mul_(group.scale)
        ctx.group = group
        ctx.save_for_backward(low, a, *inputs, *bs)
        # The large product comes last, so that reading what it adds to costs no time.
        return tuple(
            linear(part, b, base.bias).addmm_(x, _weight(base, x.dtype).T)
            for part, b, base in zip(low.chunk(count, 1), bs, group.bases, strict=True)
        )

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> Any:
        group, count = ctx.group, len(grad_outputs)
        low, a, *saved = ctx.saved_tensors
        needed = any(ctx.needs_input_grad[1 : -2 * count])
        inputs, bs = [x.detach().requires_grad_(needed) for x in saved[:-count]], saved[-count:]
        with torch.enable_grad():
            x = group.before(*inputs)
        grads = [grad.contiguous() for grad in grad_outputs]
        parts = [grad @ b for grad, b in zip(grads, bs, strict=True)]
        grad_low = (torch.cat(parts, 1) if count > 1 else parts[0]).mul_(group.scale)
        grad_a = grad_low.T @ group.dropped(x.detach())
        grad_bs = [grad.T @ part for grad, part in zip(grads, low.chunk(count, 1), strict=True)]
        grad_inputs: Sequence[Tensor | None] = [None] * len(inputs)
        if needed:
            grad_x = group.dropped(grad_low @ a)
            for grad, base in zip(grads, group.bases, strict=True):
                grad_x.addmm_(grad, _weight(base, grad.dtype))
            grad_inputs = [grad_x] if x is inputs[0] else torch.autograd.grad(x, inputs, grad_x)
        return None, *grad_inputs, *grad_a.chunk(count), *grad_bs


def unchanged(x: Tensor) -> Tensor:
    return x


def project(layers: Sequence[Any], before: Callable[..., Tensor], *inputs: Tensor) -> list[Tensor]:
    """Each layer's output on `before(*inputs)`, which has a row for each token.

    Either all the layers have one plain LoRA adapter, or none has.
    """
    first = layers[0]
    if not hasattr(first, "base_layer"):
        x = before(*inputs)
        return [layer(x) for layer in layers]
    [name] = first.active_adapters
    dropout = getattr(first.lora_dropout[name], "p", 0) if first.training else 0
    if dropout and len(layers) > 1:  # each layer draws its own mask
        return [project([layer], before, *inputs)[0] for layer in layers]
    bases = [layer.base_layer for layer in layers]
    return list(
        _Lora.apply(
            _Group(before, bases, first.scaling[name] / (1 - dropout), dropout),
            *inputs,
            *(layer.lora_A[name].weight for layer in layers),
            *(layer.lora_B[name].weight for layer in layers),
        )
    )


def lora_forward(layer: Any, x: Tensor) -> Any:
    """One of peft's layers, in a model whose decoder layers are the stock ones."""
    base = layer.base_layer
    rows = x.flatten(0, -2).to(getattr(base, "compute_dtype", base.weight.dtype))
    return project([layer], unchanged, rows)[0].unflatten(0, x.shape[:-1])
