"""Layers that give what the stock ones give, with fewer passes over memory.

A CPU has no fused kernels for the stock ones, and spends longer in them than in matrix products.
"""

from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

POOL = 2**20
ROW_SHIFT = 37
# Their norms and feed-forward blocks are all the same.
ARCHITECTURES = ("Llama", "Mistral", "Qwen2", "Qwen3")


@cache
def _pool(dropout: float, dtype: torch.dtype, size: int) -> Tensor:
    draws = torch.rand(size, generator=torch.Generator().manual_seed(0))
    return (draws >= dropout).to(dtype)


def dropout_mask(rows: int, width: int, dropout: float, dtype: torch.dtype) -> Tensor:
    """Zeros and ones, as overlapping windows at a random place in one long random row.

    The entries of any one row or column are independent. Drawing them all is slow.
    """
    size = POOL * (2 + (rows * ROW_SHIFT + width) // POOL)
    offset = int(torch.randint(POOL, ()))
    return _pool(dropout, dtype, size).as_strided((rows, width), (ROW_SHIFT, 1), offset)


def _unpacked(layer: Any, dtype: torch.dtype) -> Tensor:
    weight: Any = layer.weight
    if state := getattr(weight, "quant_state", None):
        from bitsandbytes.functional import dequantize_4bit

        weight = dequantize_4bit(weight.data, state)
    return weight.to(dtype)  # type: ignore[no-any-return]


class _Lora(torch.autograd.Function):
    """x W' + bias + scale (x * mask) A' B', with W and the bias frozen."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, a: Tensor, b: Tensor, base: Any, scale: float, mask: Any
    ) -> Any:
        a, b = a.to(x.dtype), b.to(x.dtype)
        low = ((x if mask is None else x * mask) @ a.T).mul_(scale)
        ctx.save_for_backward(x, a, b, low)
        ctx.others = base, scale, mask
        return torch.nn.functional.linear(x, _unpacked(base, x.dtype), base.bias).addmm_(low, b.T)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> Any:
        (x, a, b, low), (base, scale, mask) = ctx.saved_tensors, ctx.others
        grad_output = grad_output.contiguous()
        grad_low = (grad_output @ b).mul_(scale)
        grad_x = None
        if ctx.needs_input_grad[0]:
            grad_x = grad_low @ a
            grad_x = grad_x if mask is None else grad_x.mul_(mask)
            grad_x.addmm_(grad_output, _unpacked(base, x.dtype))
        grad_a = grad_low.T @ (x if mask is None else x * mask)
        return grad_x, grad_a, (low.T @ grad_output).T, None, None, None


def _lora_forward(layer: Any, x: Tensor) -> Any:
    [name] = layer.active_adapters
    base = layer.base_layer
    rows = x.flatten(0, -2).to(getattr(base, "compute_dtype", base.weight.dtype))
    dropout = getattr(layer.lora_dropout[name], "p", 0) if layer.training else 0
    output = _Lora.apply(  # type: ignore[no-untyped-call]
        rows,
        layer.lora_A[name].weight,
        layer.lora_B[name].weight,
        base,
        layer.scaling[name] / (1 - dropout),
        dropout_mask(len(rows), x.shape[-1], dropout, rows.dtype) if dropout else None,
    )
    return output.unflatten(0, x.shape[:-1])


class _RmsNorm(torch.autograd.Function):
    """RMSNorm with a frozen weight. Autograd would keep several float32 copies of its input."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, epsilon: float) -> Any:
        exact = x.to(torch.float32, copy=True)
        squares = torch.linalg.vector_norm(exact, dim=-1, keepdim=True).square_()
        scale = squares.div_(x.shape[-1]).add_(epsilon).rsqrt_()
        unit = exact.mul_(scale).to(x.dtype)
        ctx.save_for_backward(unit, weight, scale.to(x.dtype))
        return unit * weight

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> Any:
        unit, weight, scale = ctx.saved_tensors
        grad_unit = grad_output * weight
        along = (grad_unit * unit).sum(-1, keepdim=True)
        return grad_unit.addcmul_(unit, along, value=-1 / unit.shape[-1]).mul_(scale), None, None


def _norm_forward(layer: Any, x: Tensor) -> Any:
    return _RmsNorm.apply(x, layer.weight, layer.variance_epsilon)  # type: ignore[no-untyped-call]


def _feed_forward(layer: Any, x: Tensor) -> Any:
    if torch.is_grad_enabled() or layer.config.hidden_act != "silu":
        return type(layer).forward(layer, x)
    return layer.down_proj(
        torch.nn.functional.silu(layer.gate_proj(x), True).mul_(layer.up_proj(x))
    )


def plain_kernel(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float) -> Tensor:
    """Attention as two plain products, which beat the fused kernel, most of all going backward."""
    scores = (query * scale).reshape(*key.shape[:2], -1, query.shape[-1]) @ key.mT
    scores.detach().view(-1, *mask.shape).add_(mask)  # a constant, so the gradient is unchanged
    return (scores.softmax(-1) @ value).view(query.shape)


def has_cpu_layers(model: Any) -> bool:
    return getattr(model, "cpu_layers", False)


def use_cpu_layers(model: Any) -> None:
    """Swap these layers in. The only trained weights may be those of one plain LoRA adapter."""
    model.cpu_layers = True
    for layer in model.modules():
        kind = type(layer).__name__
        if kind in (f"{family}RMSNorm" for family in ARCHITECTURES):
            layer.forward = partial(_norm_forward, layer)
        elif kind in (f"{family}MLP" for family in ARCHITECTURES):
            layer.forward = partial(_feed_forward, layer)
        elif type(getattr(layer, "base_layer", None)).__name__ in ("Linear", "Linear4bit"):
            layer.forward = partial(_lora_forward, layer)
