"""Write a model for other tools: its adapter as it is, or merged into 16-bit weights."""

import gc
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..data.settings import SourceSettings
from ..data.source import read_dialogues
from ..errors import UserError
from ..exhaustion import explained_failures
from ..hardware import this_machine
from ..model.fit import memory_needed
from ..model.folder import (
    ADAPTER,
    ADAPTER_CONFIG,
    CARD,
    Manifest,
    find_model,
    read_manifest,
)
from ..model.loading import load_config
from ..model.memory import scoring_budget
from ..model.scoring import LocalScorer, Scores, probabilities
from ..model.trained import check_fit, load_trained_model, load_with_adapter
from ..model.vllm.scoring import lora_rank
from ..recipe_files import parse_overrides
from ..storage import MANIFEST, bundled, give_usual_mode, is_empty, replacing
from .labeller import Passage
from .prompter import Prompter
from .settings import settings_in_use

SAMPLE_DIALOGUES = 8
# The mean share of probability that may move between labels. An adapter that was trained on 4-bit
# weights meets other weights in the merge, so more moves.
TOLERANCE = {None: 0.05, "nf4": 0.2}
OWN_FILES = (MANIFEST, CARD, "templates", "bank")


def export(model: Path, output: Path | None, merge: bool, overrides: Sequence[str]) -> str:
    folder = find_model(model)
    manifest, scoring = settings_in_use(folder, parse_overrides(overrides))
    if manifest.classic.network:
        raise UserError(f"{manifest.classic.name} has no adapter to export. Copy {folder} instead.")
    if manifest.merged:
        raise UserError(f"{folder} is a merged export already. Export the run's own model/.")
    name = folder.parent.name if folder.name == "model" else folder.name
    output = output or Path(f"{name}-{'merged' if merge else 'adapter'}")
    if output.exists() and not (output.is_dir() and is_empty(output)):
        raise UserError(f"{output} is not empty. Name a new folder with -o.")
    check_fit(folder, manifest, scoring)
    sample = _Sample(folder, manifest)
    with explained_failures("export"), replacing(output.absolute()) as draft:
        draft.mkdir()
        sample.prompter.tokenizer.save_pretrained(draft)
        for file in (*OWN_FILES, *(() if merge else (ADAPTER, ADAPTER_CONFIG))):
            if (folder / file).exists():
                (shutil.copytree if (folder / file).is_dir() else shutil.copy)(
                    folder / file, draft / file
                )
        machine = this_machine()
        expected = sample.probabilities(load_with_adapter(folder, manifest, machine))
        gc.collect()  # the card may hold only one model
        exported = _merge(folder, manifest, draft) if merge else manifest
        if merge and memory_needed(load_config(str(draft), None), False, machine) > machine.memory:
            # It fitted only in 4 bits.
            machine = replace(machine, device="cpu", dtype=torch.bfloat16)
        found = sample.probabilities(load_trained_model(draft, exported, machine))
        agreement = _agreement(expected, found, manifest)
        give_usual_mode(draft)
    lines = [
        agreement,
        f"Written to {output}. To run it on vLLM:",
        f"  {_command(output, exported)}",
    ]
    if manifest.retrieval.k:
        lines.insert(1, "Its bank/ holds training utterances word for word, with their labels.")
    return "\n".join(lines)


class _Sample:
    """Prompts of the demo's dialogues, without the parts that need further models."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.manifest = manifest
        bare = {
            "knowledge": manifest.knowledge.model_copy(update={"enabled": False}),
            "retrieval": manifest.retrieval.model_copy(update={"k": 0}),
        }
        self.prompter = Prompter(folder, manifest.model_copy(update=bare))
        dialogues = read_dialogues(SourceSettings(path=str(bundled("configs") / "demo.csv")))
        passages = list(map(Passage.whole, islice(dialogues, SAMPLE_DIALOGUES)))
        self.prompts = [prompt.tokens for prompt in self.prompter.prompts(passages)]

    def probabilities(self, model: Any) -> Scores:
        budget = scoring_budget(model, max(map(len, self.prompts)))
        scorer = LocalScorer(model, self.prompter.builder.answers.scored, budget)
        return probabilities(scorer.scores(self.prompts), self.manifest.temperature)


def _merge(folder: Path, manifest: Manifest, draft: Path) -> Manifest:
    """Into the base model's own weights, never 4-bit ones, where the adapter would round away."""
    machine = this_machine()
    dtype = torch.float16 if machine.dtype == torch.float16 else torch.bfloat16
    whole = manifest.base_model.model_copy(update={"quantization": None})
    model = load_with_adapter(
        folder,
        manifest.model_copy(update={"base_model": whole}),
        replace(machine, device="cpu", dtype=dtype),
    )
    model.merge_and_unload(safe_merge=True).save_pretrained(draft)
    read_manifest(folder).model_copy(update={"merged": True, "base_model": whole}).save(draft)
    return manifest.model_copy(update={"merged": True, "base_model": whole})


def _agreement(expected: Scores, found: Scores, manifest: Manifest) -> str:
    moved = np.abs(expected - found).sum(1) / 2
    same = int((expected.argmax(1) == found.argmax(1)).sum())
    words = (
        f"On {len(moved)} sample prompts the export gives the same label for {same}, and moves "
        f"{moved.mean():.1%} of the probability on average, {moved.max():.1%} at most."
    )
    if moved.mean() > TOLERANCE[manifest.base_model.quantization]:
        raise UserError(f"{words} That is too much, so nothing was written.")
    return words


def _command(output: Path, manifest: Manifest) -> str:
    base, path = manifest.base_model, str(output.absolute())
    words = [path, "--served-model-name", manifest.id]
    if not manifest.merged:
        words = [base.name, *(["--revision", base.revision] if base.revision else [])]
        words += ["--enable-lora", "--max-lora-rank", str(lora_rank(output))]
        words += ["--lora-modules", f"{manifest.id}={path}"]
    limits = ["--max-model-len", str(manifest.prompt.max_tokens), "--host", "127.0.0.1"]
    return shlex.join(["vllm", "serve", *words, *limits])
