"""Check the CUDA path with random weights of a Qwen model's shape. Nothing is downloaded.

Within 22 GiB it compares the lean layers with the stock ones, takes five-part prompts through run,
predict and export, and measures speed. Without a GPU it runs at toy size. It exits with 1 if a
check fails.
"""

import argparse
import gc
import math
import os
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from measuring import checks, shapes
from measuring.contest import CONTENDERS, contest
from measuring.rival import Unsloth

from prc_emo.core.storage import write_json
from prc_emo.llm.settings import ModelSettings

LIMITS = {
    ("float32", "largest_difference"): 1e-3,
    ("float32", "gradient_error"): 1e-4,
    ("nf4", "largest_difference"): 0.25,
    ("nf4", "gradient_error"): 0.1,
    ("commands", "largest_difference"): 0.05,
    ("memory", "peak_gib"): 22,
}
LEAST_RATIOS = {"train_vs_reference": 6, "train_vs_unsloth": 2}
USUAL = ["train", "reference", "trl", "predict", "generate", "forward"]


def here(function: Callable[..., Any], *arguments: Any) -> Any:
    """In this process, with its own peak memory. After a failure the other figures still come."""
    gc.collect()
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    try:
        return function(*arguments)
    except Exception as error:
        return {"error": repr(error)[:500]}


def check(name: str, toy: bool, folder: Path, options: argparse.Namespace) -> dict[str, Any]:
    unsloth = Unsloth(options.unsloth) if options.unsloth and not toy else None
    config, tokenizer = shapes.config_of(name, toy), shapes.tokenizer_for(name)
    work = shapes.workload_for(name, tokenizer)
    shapes.save_random(config, 2, tokenizer, folder / "shallow")
    shapes.save_random(config, config.num_hidden_layers, tokenizer, folder / "whole")
    shallow, whole = (
        ModelSettings(name=str(folder / part), quantization="nf4") for part in ("shallow", "whole")
    )
    unquantised = {"quantization": None}
    # A step so large that it fills its passes.
    crowded = replace(work, steps=[[e for step in work.steps[: 2 if toy else 8] for e in step]] * 2)
    probes = {
        "unsloth": unsloth and (unsloth.measure, whole, work),
        "float32": (checks.lean_against_stock, shallow.model_copy(update=unquantised), work, True),
        "nf4": (checks.lean_against_stock, shallow, work, False),
        "commands": (checks.run_predict_export, shallow, tokenizer, folder / "commands"),
        "memory": (checks.peak, whole, crowded),
    }
    found: dict[str, Any] = {}
    for title, probe in probes.items():
        if probe:
            found[title] = here(*probe)
            print(f"{title}: {found[title]}", flush=True)
    base = whole.model_copy(update=unquantised) if toy else whole
    others = {"unsloth": found["unsloth"]} if unsloth else {}
    found |= contest(base, work, 1 if toy else options.repeats, options.only, here, others)
    failed = [
        f"{title} {figure}"
        for (title, figure), limit in LIMITS.items()
        if not found[title].get(figure, math.inf) <= limit
    ]
    failed += [name for name, row in found["contenders"].items() if "error" in row]
    for ratio, least in LEAST_RATIOS.items():
        if ratio not in found["ratios"]:
            print(f"{ratio} was not measured.")
        elif found["ratios"][ratio] < least and not toy:
            failed.append(ratio)
    return found | {"failed": failed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, help="where to write the figures")
    parser.add_argument("--model", choices=shapes.SHAPES, default="Qwen3-8B")
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=USUAL)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument(
        "--unsloth",
        metavar="PYTHON",
        default=find_spec("unsloth") and sys.executable,
        help="a Python that has Unsloth; default: this one, if it has",
    )
    options, start = parser.parse_args(), time.monotonic()
    toy = not torch.cuda.is_available()
    device = "a CPU, at toy size" if toy else torch.cuda.get_device_name()
    if not toy:
        total = torch.cuda.get_device_properties().total_memory
        torch.cuda.set_per_process_memory_fraction(min(shapes.CARD_BYTES / total, 1.0))
    print(f"{shapes.estimate(options.model)}\n\n{options.model} on {device}", flush=True)
    with TemporaryDirectory() as folder:
        os.environ["PRC_EMO_CACHE"] = str(Path(folder, "cache"))
        found = check(options.model, toy, Path(folder), options)
    seconds = round(time.monotonic() - start)
    if options.json:
        about = {"device": device, "model": options.model, "torch": torch.__version__}
        write_json(options.json, about | found | {"seconds": seconds})
    failed = "; ".join(found["failed"])
    print(f"\nFAILED: {failed}" if failed else f"\nPassed on {device}, in {seconds} s.")
    raise SystemExit(bool(failed))


if __name__ == "__main__":
    main()
