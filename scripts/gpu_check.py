"""Check the CUDA path with random weights of the Qwen models' shapes. Nothing is downloaded.

With memory capped at 24 GB it compares trees with separate prompts, and measures peak memory and
speed. Without a GPU it runs at toy size. It exits with 1 if a check fails.
"""

import argparse
import math
import os
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from measuring import checks, shapes
from measuring.contest import CAP_VARIABLE, CONTENDERS, alone, contest

from prc_emo.core.storage import write_json
from prc_emo.llm.settings import ModelSettings

LIMITS = {
    ("float32", "largest_difference"): 1e-3,
    ("float32", "gradient_error"): 1e-3,
    ("nf4", "largest_difference"): 0.25,
    ("nf4", "gradient_error"): 0.1,
    ("memory", "peak_gib"): 22,
}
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
    probes = {
        "float32": (checks.tree_against_rows, shallow, work, True),
        "nf4": (checks.tree_against_rows, shallow.model_copy(update=four_bit), work, False),
        "memory": (checks.peak, whole.model_copy(update=four_bit), crowded),
        "attention_ms": (checks.against_flex, config, work),
    }
    found: dict[str, Any] = {}
    for title, probe in probes.items():
        try:
            found[title] = apart(*probe)
        except Exception as error:  # time on a GPU is dear, so the other figures are still taken
            found[title] = {"error": repr(error)[:500]}
        print(f"{title}: {found[title]}", flush=True)
    base = whole if toy else whole.model_copy(update=four_bit)
    found |= contest(base, work, 1 if toy else options.repeats, options.only, apart)
    failed = [
        f"{title} {figure}"
        for (title, figure), limit in LIMITS.items()
        if not found[title].get(figure, math.inf) <= limit
    ]
    if (ratio := found["ratios"].get("train_vs_reference")) is None:
        print("Training speed was not compared with the reference's.")
    elif ratio < LEAST_RATIO and not toy:
        failed.append("training speed")
    return found | {"failed": failed}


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
