"""What gpu_check.py checks, apart from speed."""

import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from prc_emo.cli.app import app
from prc_emo.core.hardware import this_machine
from prc_emo.core.storage import bundled, read_jsonl
from prc_emo.knowledge.ask import distinct
from prc_emo.knowledge.cache import Cache
from prc_emo.knowledge.stage import load_cases, requests_of
from prc_emo.llm.likelihood import collate, log_likelihoods
from prc_emo.llm.loading import load_base_model
from prc_emo.llm.settings import ModelSettings
from prc_emo.models.language.trainer import add_adapter
from prc_emo.recipes.files import load_recipe

from . import ours, shapes
from .meter import peak_gib
from .workload import FILLER, SETTINGS, Workload


def lean_against_stock(base: ModelSettings, work: Workload, float32: bool) -> dict[str, float]:
    """One step as a tree, against its prompts one by one through the stock layers."""
    machine = this_machine()
    machine = replace(machine, dtype=torch.float32) if float32 else machine
    completions = [work.completion("default", example) for example in work.steps[0]]

    def outcome(lean: bool, batches: list[Any]) -> tuple[Tensor, Tensor]:
        loaded = load_base_model(base.model_copy(update={"lean_layers": lean}), machine)
        if not lean:
            loaded.set_attn_implementation("sdpa")
        model, scores = add_adapter(loaded, SETTINGS, 0).train(), []
        trained = [weight for weight in model.parameters() if weight.requires_grad]
        for weight in trained:
            torch.nn.init.normal_(weight, std=0.01)
        for batch in batches:
            with torch.autocast(machine.device, machine.dtype, enabled=machine.dtype.itemsize == 2):
                scores.append(log_likelihoods(model, batch))
            scores[-1].sum().backward()
        return torch.cat(scores).detach(), torch.cat([weight.grad.flatten() for weight in trained])

    found, gradient = outcome(True, [collate(completions, share=True)])
    expected, reference = outcome(False, [collate([one], share=False) for one in completions])
    return {
        "largest_difference": float((found - expected).abs().max()),
        "gradient_error": float((gradient - reference).norm() / reference.norm()),
    }


def run_predict_export(base: ModelSettings, tokenizer: Any, folder: Path) -> dict[str, float]:
    """The GPU recipe on the demo's dialogues. `predict` must repeat what the run scored.

    Random weights write no knowledge, so the cache is given filler. `export` checks itself.
    """
    encoder, run, labelled = folder / "encoder", folder / "run", folder / "labelled.jsonl"
    shapes.save_random(shapes.config_of("Qwen3-8B", toy=True), 1, tokenizer, encoder)
    settings = [
        f"data.path={bundled('configs') / 'demo.csv'}",
        f"model.name={base.name}",
        f"knowledge.model={base.name}",
        f"retrieval.encoder={encoder}",
        f"output={run}",
        "train.epochs=1",
    ]

    def command(*words: object) -> None:
        app(list(map(str, words)), standalone_mode=False)

    command("prepare", "gpu", *settings)
    knowledge = load_recipe("gpu", settings).knowledge
    keys = distinct(requests_of(load_cases(run, knowledge, None)), knowledge)
    with closing(Cache()) as cache:
        cache.store(
            (key, base.name, dict.fromkeys(json.loads(request.schema)["properties"], FILLER[:190]))
            for request, key in keys.items()
        )
    command("run", "gpu", *settings)
    command("predict", run, run / "data" / "test.jsonl", "-o", labelled)
    command("export", run, "--merge", "-o", folder / "merged")
    found, expected = (
        torch.tensor([list(row["probabilities"].values()) for row in read_jsonl(path)])
        for path in (labelled, run / "predictions.jsonl")
    )
    return {"largest_difference": float((found - expected).abs().max())}


def peak(base: ModelSettings, work: Workload) -> dict[str, float]:
    ours.train(base, work, "default", [work.steps])
    return {"peak_gib": peak_gib()}
