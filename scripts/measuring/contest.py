"""Run every contender on one workload, each in a process of its own, and compare them."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import islice
from multiprocessing import get_context
from statistics import median
from typing import Any

from prc_emo.llm.settings import ModelSettings

from .workload import Workload

# A repeat. The baselines are slow, and take an even sample of its utterances.
STEPS, PREDICTED, SAMPLE = 4, 192, 12


@dataclass(frozen=True)
class Contender:
    title: str
    function: str  # module.function, in this package
    prompt: str

    @property
    def trains(self) -> bool:
        return ".train" in self.function


CONTENDERS = {
    "reference": Contender("train (a): the reference recipe", "stock.train_reference", "reference"),
    "train": Contender("train: prc-emo", "ours.train", "default"),
    "trl": Contender("train (b): TRL at its best, paper's prompt", "stock.train_best", "paper"),
    "train_paper": Contender("train: prc-emo, paper's prompt", "ours.train", "paper"),
    "trl_default": Contender(
        "train (c): TRL at its best, our prompt", "stock.train_best", "default"
    ),
    "generate": Contender(
        "predict (d): generate, a prompt at a time", "stock.generate", "reference"
    ),
    "predict": Contender("predict: prc-emo", "ours.predict", "default"),
    "forward": Contender("predict (e): batched forward, paper's prompt", "stock.forward", "paper"),
}
RATIOS = {
    "train_vs_reference": ("train", "reference"),
    "train_vs_unsloth": ("train", "unsloth"),
    "train_vs_trl": ("train", "trl"),
    "train_vs_trl_on_our_prompt": ("train", "trl_default"),
    "paper_prompt_vs_trl": ("train_paper", "trl"),
    "predict_vs_generate": ("predict", "generate"),
    "predict_vs_forward": ("predict", "forward"),
}


def rounds_for(contender: Contender, work: Workload, repeats: int) -> list[Any]:
    """A warm-up, and then the repeats. No utterance comes twice, so no shape is flattered."""
    steps = iter(work.steps)
    turns = (example for dialogue in work.dialogues for example in dialogue)
    rounds: list[Any] = []
    for _ in range(1 + repeats):
        some: Any = list(islice(steps, STEPS) if contender.trains else islice(turns, PREDICTED))
        if contender.function.startswith("stock"):
            flat = [example for step in some for example in step] if contender.trains else some
            count = SAMPLE if contender.trains else 2 * SAMPLE
            some = [flat[len(flat) * (2 * n + 1) // (2 * count)] for n in range(count)]
        if not some:
            raise SystemExit(f"The data are too few for {repeats} repeats.")
        rounds.append(some)
    return rounds


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    """In a fresh process, which has its own peak memory and inherits no other's caches."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _measure(contender: Contender, base: ModelSettings, work: Workload, repeats: int) -> Any:
    from importlib import import_module

    import torch

    from .meter import layer_weights, matrix_rate, peak_gib

    module, function = contender.function.split(".")
    run = getattr(import_module(f".{module}", __package__), function)
    try:
        laps = run(base, work, contender.prompt, rounds_for(contender, work, repeats))[1:]
    except torch.OutOfMemoryError:
        return {"error": "out of memory"}
    peak, speeds = peak_gib(), [lap.utterances / lap.seconds for lap in laps]
    # Forward, and for training the gradient of each input. Attention and the adapter are left out.
    operations = (4 if contender.trains else 2) * layer_weights(base.name)
    rate = matrix_rate()
    return {
        "utterances_a_second": median(speeds),
        "repeats": speeds,
        "tokens_an_utterance": sum(x.tokens for x in laps) / sum(x.utterances for x in laps),
        "peak_gib": peak,
        "matrix_gflops": rate / 1e9,
        "share_of_matrix_rate": median(x.tokens / x.seconds for x in laps) * operations / rate,
    }


def contest(
    base: ModelSettings,
    work: Workload,
    repeats: int,
    names: Sequence[str],
    apart: Callable[..., Any] = alone,
    others: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """`others` are contenders that have been measured already."""
    print("| | tokens an utterance | utterances a second | peak GiB | share of matrix rate |")
    print("|---|---|---|---|---|")
    results = dict(others or {})
    for name in names:
        results[name] = found = apart(_measure, CONTENDERS[name], base, work, repeats)
        row = (
            "{tokens_an_utterance:.0f} | {utterances_a_second:.2f} | {peak_gib:.1f} | "
            "{share_of_matrix_rate:.0%}".format(**found)
            if "error" not in found
            else f"{found['error']} | | |"
        )
        print(f"| {CONTENDERS[name].title} | {row} |", flush=True)
    report = {"ratios": dict(_ratios(results)), "tokens": work.tokens_an_utterance()}
    for title, values in report.items():
        print(f"{title}:", "; ".join(f"{name} {value:.2f}" for name, value in values.items()))
    return report | {"contenders": results}


def _ratios(results: dict[str, Any]) -> Iterator[tuple[str, float]]:
    for name, sides in RATIOS.items():
        ours, theirs = (results.get(side, {}).get("utterances_a_second") for side in sides)
        if ours and theirs:
            yield name, ours / theirs
