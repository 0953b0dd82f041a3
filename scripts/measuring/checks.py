"""What gpu_check.py checks, apart from speed."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from prc_emo.core.hardware import this_machine
from prc_emo.llm.attention import TreePattern, fused_kernel
from prc_emo.llm.cpu.layers import plain_kernel
from prc_emo.llm.likelihood import collate, log_likelihoods
from prc_emo.llm.loading import load_base_model
from prc_emo.llm.settings import ModelSettings
from prc_emo.models.language.trainer import add_adapter
from prc_emo.training.settings import TrainSettings

from . import ours
from .meter import now, peak_gib
from .workload import Workload


def tree_against_rows(base: ModelSettings, work: Workload, float32: bool) -> dict[str, float]:
    """One step as a tree, against its prompts one by one through transformers' own attention."""
    machine = this_machine()
    machine = replace(machine, dtype=torch.float32) if float32 else machine
    model = add_adapter(load_base_model(base, machine), TrainSettings(lora_dropout=0), 0).train()
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    for weight in trained:
        torch.nn.init.normal_(weight, std=0.01)
    completions = [work.completion("default", example) for example in work.steps[0]]

    def outcome(batches: list[Any]) -> tuple[Tensor, Tensor]:
        model.zero_grad()
        scores = []
        for batch in batches:
            with torch.autocast(machine.device, machine.dtype, enabled=not float32):
                scores.append(log_likelihoods(model, batch))
            scores[-1].sum().backward()
        return torch.cat(scores).detach(), torch.cat([weight.grad.flatten() for weight in trained])

    found, gradient = outcome([collate(completions, share=True)])
    model.set_attn_implementation("sdpa")
    expected, reference = outcome([collate([one], share=False) for one in completions])
    return {
        "largest_difference": float((found - expected).abs().max()),
        "gradient_error": float((gradient - reference).norm() / reference.norm()),
    }


def against_flex(config: Any, work: Workload) -> dict[str, float]:
    """One layer's attention on a step's tree. Flex attention has no backward pass on a CPU."""
    machine = this_machine()
    on_gpu = machine.device == "cuda"
    batch = collate([work.completion("default", example) for example in work.steps[0]], share=True)
    assert batch.ends is not None
    ends, size, width = batch.ends.to(machine.device), len(batch.ends), config.head_dim
    inputs = [
        torch.randn(1, heads, size, width).to(machine.device, machine.dtype).requires_grad_(on_gpu)
        for heads in (config.num_attention_heads, *[config.num_key_value_heads] * 2)
    ]

    def visible(_: Tensor, __: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return (key <= query) & (query < ends[key])

    mask = create_block_mask(visible, None, None, size, size, machine.device)
    pattern, flex = (
        TreePattern(ends, machine.dtype, fused_kernel if on_gpu else plain_kernel),
        torch.compile(flex_attention, disable=not on_gpu),
    )
    ways = {
        "blocks": lambda: pattern(0, *inputs, width**-0.5),
        "flex": lambda: flex(*inputs, block_mask=mask, enable_gqa=True),
    }
    times = {}
    for name, way in ways.items():
        laps = []
        for _ in range(6 if on_gpu else 1):
            start, output = now(), way()
            if on_gpu:
                output.sum().backward()
            laps.append(1000 * (now() - start))
        times[name] = round(min(laps), 2)
    return times


def peak(base: ModelSettings, work: Workload) -> dict[str, float]:
    ours.train(base, work, "default", [work.steps])
    return {"peak_gib": peak_gib()}
