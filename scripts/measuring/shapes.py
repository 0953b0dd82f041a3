"""Stand-ins for the Qwen models and the benchmarks, made without a download."""

from dataclasses import replace
from importlib.resources import files
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, Qwen2Tokenizer

from prc_emo.core.hardware import GIB, this_machine
from prc_emo.core.storage import bundled
from prc_emo.data.dialogue import Dialogue, gold_labels
from prc_emo.data.settings import SourceSettings
from prc_emo.data.source import read_dialogues
from prc_emo.llm.fit import FOUR_BIT_BYTES
from prc_emo.llm.memory import BYTES_PER_ADAPTER_WEIGHT, RESERVE, Budget, TokenCost
from prc_emo.prompting.settings import PromptSettings

from .workload import FILLER, SETTINGS, Workload

# What PyTorch may take of a 24 GB GPU: the rest is the driver's and the display's.
CARD_BYTES = 22 * GIB
SCORED_SHARE = 0.02
SIZES = "hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads"
# Architecture, chat template, sizes, vocabulary, and the turns of a dialogue of its benchmark.
SHAPES = {
    "Qwen3-8B": ("qwen3", "qwen3", (4096, 12288, 36, 32, 8), 151936, 10),
    "Qwen2.5-7B": ("qwen2", "qwen2_5", (3584, 18944, 28, 28, 4), 152064, 50),
}
TOY = (64, 128, 2, 4, 2), 4096


def config_of(name: str, toy: bool = False) -> Any:
    kind, _, sizes, vocabulary, _ = SHAPES[name]
    sizes, vocabulary = TOY if toy else (sizes, vocabulary)
    values = dict(zip(SIZES.split(), sizes, strict=True))
    return AutoConfig.for_model(
        kind, vocab_size=vocabulary, head_dim=sizes[0] // sizes[3], **values
    )


def _demo() -> list[Dialogue]:
    return read_dialogues(SourceSettings(path=str(bundled("configs") / "demo.csv")))


def tokenizer_for(name: str) -> Any:
    """Trained on the texts that it will see, so that a word is about a token, as with Qwen's."""
    templates = [*bundled("prompts").glob("*.jinja"), *Path(__file__).parent.glob("*.jinja")]
    chat = files("trl").joinpath(f"chat_templates/{SHAPES[name][1]}.jinja").read_text("utf-8")
    texts = [f"{t.speaker}: {t.text} {t.label}" for d in _demo() for t in d.turns]
    texts += [FILLER.replace("\n", " "), chat, *(path.read_text("utf-8") for path in templates)]
    tokenizer = Qwen2Tokenizer(eos_token="<|im_end|>").train_new_from_iterator(
        texts,
        TOY[1],
        new_special_tokens=["<|im_start|>", "<think>", "</think>"],
        show_progress=False,
    )
    tokenizer.chat_template = chat
    return tokenizer


def workload_for(name: str, tokenizer: Any) -> Workload:
    """The demo's turns, between two speakers, in dialogues of a benchmark's length."""
    demo, length = _demo(), SHAPES[name][4]
    turns = cycle(turn for dialogue in demo for turn in dialogue.turns)
    speakers = cycle(("Ann", "Bob"))
    dialogues = [
        Dialogue(str(n), tuple(replace(t, speaker=next(speakers)) for t in islice(turns, length)))
        for n in range(1000 // length)
    ]
    return Workload.of(dialogues, tuple(sorted(set(gold_labels(demo)))), tokenizer)


def save_random(config: Any, layers: int, tokenizer: Any, folder: Path) -> None:
    values = config.to_dict() | {"num_hidden_layers": layers, "layer_types": None}
    torch.manual_seed(0)
    with torch.device(this_machine().device):
        model = AutoModelForCausalLM.from_config(
            AutoConfig.for_model(**values), dtype=torch.bfloat16
        )
    model.save_pretrained(folder, max_shard_size="4GB")
    tokenizer.save_pretrained(folder)


def estimate(name: str) -> str:
    """The sums by which training plans its passes, for QLoRA."""
    config, longest = config_of(name), PromptSettings().max_tokens
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config)
    linears = [m for m in model.model.modules() if isinstance(m, torch.nn.Linear)]
    quantised = sum(layer.weight.numel() for layer in linears)
    adapter = SETTINGS.lora_rank * sum(sum(layer.weight.shape) for layer in linears)
    parts = {
        "4-bit layers": (quantised, FOUR_BIT_BYTES),
        "embeddings and head": (model.num_parameters() - quantised, 2),
        "adapter and its training state": (adapter, 4 + BYTES_PER_ADAPTER_WEIGHT),
    }
    fixed = sum(count * size for count, size in parts.values()) + RESERVE
    cost = TokenCost.of(config, longest, lean=True, recomputed=True)
    tokens = Budget(cost, CARD_BYTES - fixed, SCORED_SHARE).fitting(0)
    each = round(cost.training(0, SCORED_SHARE))
    parts["the largest pass without checkpointing"] = tokens, each
    lines = [
        f"  {title}: {n:,} x {size:,} B = {n * size / GIB:.2f} GiB"
        for title, (n, size) in parts.items()
    ]
    total = (fixed + tokens * each) / GIB
    return "\n".join(
        [
            f"Estimate for {name} (a token's layer {cost.layer:,} B, logits {cost.logits:,} B):",
            *lines,
            f"  reserve: {RESERVE / GIB:.2f} GiB",
            f"  total: {total:.1f} GiB",
        ]
    )
