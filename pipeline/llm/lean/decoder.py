"""The decoder layer that Llama, Mistral, Qwen2 and Qwen3 share, on a prefix tree.

For the backward pass it keeps the two residual inputs, queries, keys, values, attention's output,
gate and up. The norms and the SwiGLU product are recomputed, which costs no matrix product.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import rms_norm, silu
from torch.utils.checkpoint import checkpoint

from .lora import project, unchanged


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


def norm(layer: Any, x: Tensor) -> Any:
    """PyTorch has a fused kernel for a GPU, but none for a CPU."""
    if x.is_cuda:
        return rms_norm(x, x.shape[-1:], layer.weight, layer.variance_epsilon)
    return _RmsNorm.apply(x, layer.weight, layer.variance_epsilon)


def _rotated(x: Tensor, cos: Tensor, sin: Tensor, sign: int) -> Tensor:
    output, (first, second) = x * cos, (x * sin).chunk(2, -1)
    half = x.shape[-1] // 2
    output[..., :half].sub_(second, alpha=sign)
    output[..., half:].add_(first, alpha=sign)
    return output


class _Rotary(torch.autograd.Function):
    """The rotary embedding. Its gradient is the opposite rotation."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, cos: Tensor, sin: Tensor) -> Any:
        ctx.save_for_backward(cos, sin)
        return _rotated(x, cos, sin, 1)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> Any:
        cos, sin = ctx.saved_tensors
        return _rotated(grad_output, cos, sin, -1), None, None


def _swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return silu(gate) * up if torch.is_grad_enabled() else silu(gate).mul_(up)


def _layer(
    layer: Any,
    hidden: Tensor,
    angles: tuple[Tensor, Tensor],
    pattern: Callable[..., Tensor],
    rows: Tensor | None,
) -> Any:
    attention, mlp = layer.self_attn, layer.mlp
    x, shape = hidden.flatten(0, 1), (*hidden.shape[:2], -1, attention.head_dim)
    inputs = attention.q_proj, attention.k_proj, attention.v_proj
    query, key, value = (
        y.view(shape) for y in project(inputs, partial(norm, layer.input_layernorm), x)
    )
    if hasattr(attention, "q_norm"):
        query, key = norm(attention.q_norm, query), norm(attention.k_norm, key)
    cos, sin = (part.unsqueeze(2) for part in angles)
    query, key = (_Rotary.apply(y, cos, sin) for y in (query, key))
    heads = (y.transpose(1, 2) for y in (query, key, value))
    mixed = pattern(attention.layer_idx, *heads, attention.scaling).reshape(len(x), -1)
    if rows is not None:
        x, mixed = x.index_select(0, rows), mixed.index_select(0, rows)
    x = x + project([attention.o_proj], unchanged, mixed)[0]
    normed = partial(norm, layer.post_attention_layernorm)
    gate, up = project((mlp.gate_proj, mlp.up_proj), normed, x)
    x = x + project([mlp.down_proj], _swiglu, gate, up)[0]
    return x.unflatten(0, (len(hidden), -1))


def decoder_forward(
    layer: Any,
    hidden: Tensor,
    *,
    position_embeddings: tuple[Tensor, Tensor],
    pattern: Callable[..., Tensor],
    scored: Tensor | None = None,
    **_: Any,
) -> Any:
    """No later layer reads the last one's tokens, so after attention it keeps only the `scored`."""
    attention = layer.self_attn
    is_last = attention.layer_idx == attention.config.num_hidden_layers - 1

    def forward(hidden: Tensor) -> Any:
        with torch.autocast(hidden.device.type, enabled=False):
            return _layer(layer, hidden, position_embeddings, pattern, scored if is_last else None)

    if layer.gradient_checkpointing and torch.is_grad_enabled():
        return checkpoint(forward, hidden, use_reentrant=False)
    return forward(hidden)
