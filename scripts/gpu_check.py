"""Check the CUDA path with random weights of the Qwen models' shapes. Nothing is downloaded.

With memory capped at 24 GB it compares trees with separate prompts, and measures peak memory and
speed. Without a GPU it runs at toy size. It exits with 1 if a check fails.
"""

import argparse
import os
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from measuring import checks, shapes
from measuring.contest import CAP_VARIABLE, CONTENDERS, alone, contest

from prc_emo.model.settings import ModelSettings
from prc_emo.storage import write_json

PEAK_GIB = 22
LEAST_RATIO = 3


def check(name: str, toy: bool, folder: Path, options: argparse.Namespace) -> dict[str, Any]:
    config, tokenizer = shapes.config_of(name, toy), shapes.tokenizer_for(name)
    work = shapes.workload_for(name, tokenizer)
    # Toy sizes are too quick to be worth a process each, and prove nothing about speed.
    apart = (lambda function, *arguments: function(*arguments)) if toy else alone
    apart(shapes.save_random, config, 2, tokenizer, folder / "shallow")
    apart(shapes.save_random, config, config.num_hidden_layers, tokenizer, folder / "whole")
    shallow, whole = (ModelSettings(name=str(folder / part)) for part in ("shallow", "whole"))
    four_bit = {"quantization": "nf4"}
    # A step so large that it fills its passes.
    crowded = replace(work, steps=[[e for step in work.steps[: 2 if toy else 8] for e in step]] * 2)
    found = {
        "float32": apart(checks.tree_against_rows, shallow, work, True),
        "nf4": apart(checks.tree_against_rows, shallow.model_copy(update=four_bit), work, False),
        "attention_ms": apart(checks.against_flex, config, work),
        "peak_gib": apart(checks.peak, whole.model_copy(update=four_bit), crowded),
    }
    print(*(f"{key}: {value}" for key, value in found.items()), sep="\n")
    base = whole if toy else whole.model_copy(update=four_bit)
    found |= contest(base, work, 1 if toy else options.repeats, options.only, apart)
    passed = {
        "float32 likelihoods": found["float32"]["largest_difference"] < 1e-3,
        "float32 gradients": found["float32"]["gradient_error"] < 1e-3,
        "nf4 likelihoods": found["nf4"]["largest_difference"] < 0.25,
        "nf4 gradients": found["nf4"]["gradient_error"] < 0.1,
        "peak memory": toy or found["peak_gib"] <= PEAK_GIB,
        "speed": toy or found["ratios"].get("train_vs_reference", 0) >= LEAST_RATIO,
    }
    return found | {"failed": [title for title, good in passed.items() if not good]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, help="where to write the figures")
    parser.add_argument("--models", nargs="+", choices=shapes.SHAPES, default=list(shapes.SHAPES))
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    toy = not torch.cuda.is_available()
    device = "a CPU, at toy size" if toy else torch.cuda.get_device_name()
    os.environ[CAP_VARIABLE] = str(shapes.CARD_BYTES)
    results = {}
    for name in options.models:
        print(f"\n{shapes.estimate(name)}\n\n{name} on {device}", flush=True)
        with TemporaryDirectory() as folder:
            results[name] = check(name, toy, Path(folder), options)
        if options.json:
            write_json(options.json, {"device": device, "models": results})
    failed = [f"{name}: {title}" for name, found in results.items() for title in found["failed"]]
    print(f"\nFAILED: {'; '.join(failed)}" if failed else f"\nPassed on {device}.")
    raise SystemExit(bool(failed))


if __name__ == "__main__":
    main()
