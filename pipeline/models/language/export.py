"""Write a model for other tools: its adapter as it is, or merged into 16-bit weights."""

import gc
import shlex
import shutil
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import Any

import torch

from ...core.errors import UserError
from ...core.hardware import this_machine
from ...core.storage import MANIFEST
from ...knowledge.notes import Notes
from ...llm.fit import memory_needed
from ...llm.loading import load_config
from ...llm.log_probs import LogProbs, probabilities
from ...llm.memory import scoring_budget
from ...llm.scoring import LocalScorer
from ...llm.settings import ADAPTER, ADAPTER_CONFIG
from ...llm.vllm.scoring import lora_rank
from ..agreement import agreement, sample_passages
from ..manifest import CARD
from .inputs import InputPipeline
from .loading import check_fit, load_trained_model, load_with_adapter
from .manifest import LanguageManifest

# The mean share of probability that may move between labels. An adapter that was trained on 4-bit
# weights meets other weights in the merge, so more moves.
TOLERANCE = {None: 0.05, "nf4": 0.2}
OWN_FILES = (MANIFEST, CARD, "templates", "bank")


def export_into(
    folder: Path, manifest: LanguageManifest, draft: Path, output: Path, merge: bool
) -> str:
    if manifest.merged:
        raise UserError(f"{folder} is a merged export already. Export the run's own model/.")
    check_fit(folder, manifest)
    sample, machine = _Sample(folder, manifest), this_machine()
    sample.inputs.tokenizer.save_pretrained(draft)
    for path in (
        folder / name for name in OWN_FILES + (() if merge else (ADAPTER, ADAPTER_CONFIG))
    ):
        if path.exists():
            (shutil.copytree if path.is_dir() else shutil.copy)(path, draft / path.name)
    expected = sample.probabilities(load_with_adapter(folder, manifest, machine))
    gc.collect()  # the GPU may hold only one model
    exported = _merge(folder, manifest, draft) if merge else manifest
    if merge and memory_needed(load_config(str(draft), None), False, machine) > machine.memory:
        # It fitted only in 4 bits.
        machine = replace(machine, device="cpu", dtype=torch.bfloat16)
    found = sample.probabilities(load_trained_model(draft, exported, machine))
    lines = [
        agreement(expected, found, TOLERANCE[manifest.base_model.quantization]),
        f"Written to {output}. To run it on vLLM:",
        f"  {_command(output, exported, folder)}",
    ]
    if manifest.retrieval.k:
        lines.insert(1, "Its bank/ holds training utterances word for word, with their labels.")
    return "\n".join(lines)


class _Sample:
    """Prompts of the demo's dialogues, without the parts that need further models."""

    def __init__(self, folder: Path, manifest: LanguageManifest) -> None:
        self.manifest = manifest
        bare = {"retrieval": manifest.retrieval.model_copy(update={"k": 0})}
        self.inputs = InputPipeline(folder, manifest.model_copy(update=bare))
        prompts = self.inputs.prompts(sample_passages(manifest), repeat(Notes()))
        self.prompts = [prompt.tokens for prompt in prompts]

    def probabilities(self, model: Any) -> LogProbs:
        budget = scoring_budget(model, max(map(len, self.prompts)))
        scorer = LocalScorer(model, self.inputs.builder.answers.scored, budget)
        return probabilities(scorer.scores(self.prompts), self.manifest.temperature)


def _merge(folder: Path, manifest: LanguageManifest, draft: Path) -> LanguageManifest:
    """Merge into the base model's 16-bit weights. In 4-bit ones the adapter would round away."""
    machine = this_machine()
    dtype = torch.float16 if machine.dtype == torch.float16 else torch.bfloat16
    whole = manifest.base_model.model_copy(update={"quantization": None})
    model = load_with_adapter(
        folder,
        manifest.model_copy(update={"base_model": whole}),
        replace(machine, device="cpu", dtype=dtype),
    )
    model.merge_and_unload(safe_merge=True).save_pretrained(draft)
    LanguageManifest.read(folder).model_copy(update={"merged": True, "base_model": whole}).save(
        draft
    )
    return manifest.model_copy(update={"merged": True, "base_model": whole})


def _command(output: Path, manifest: LanguageManifest, folder: Path) -> str:
    base, path = manifest.base_model, str(output.absolute())
    words = [path, "--served-model-name", manifest.id]
    if not manifest.merged:
        words = [base.name, *(["--revision", base.revision] if base.revision else [])]
        words += ["--enable-lora", "--max-lora-rank", str(lora_rank(folder))]
        words += ["--lora-modules", f"{manifest.id}={path}"]
    limits = ["--max-model-len", str(manifest.prompt.max_tokens), "--host", "127.0.0.1"]
    return shlex.join(["vllm", "serve", *words, *limits])
