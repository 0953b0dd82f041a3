"""The encoder stage: keep the encoder as it is, or first teach it to label single utterances."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import set_seed

from ...core.hardware import this_machine
from ...core.stage import StageInputs
from ...core.storage import write_json
from ...data.dialogue import Dialogue, gold_labels, load_examples
from ...llm.loading import pinned
from ...llm.settings import ModelSettings
from ...metrics.scores import Array
from ...training.loop import fit
from ...training.monitor import DevSet, require_finite
from ...training.settings import TrainSettings
from ...training.steps import Step
from .encoder import UtteranceEncoder
from .manifest import ENCODER
from .settings import EncoderSettings

SOURCE = "source.json"
SORTED_STEPS = 16  # so many steps' utterances are sorted by length, to save padding


class _Classifier(nn.Module):
    def __init__(self, encoder: Any, labels: int) -> None:
        super().__init__()
        self.encoder, self.head = encoder, nn.Linear(encoder.config.hidden_size, labels)

    def forward(self, utterances: Sequence[Tensor]) -> Tensor:
        tokens = pad_sequence(list(utterances), True, self.encoder.config.pad_token_id or 0)
        mask = pad_sequence([torch.ones_like(ids) for ids in utterances], True)
        tokens, mask = tokens.to(self.encoder.device), mask.to(self.encoder.device)
        states = self.encoder(input_ids=tokens, attention_mask=mask).last_hidden_state
        logits: Tensor = self.head((states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))
        return logits.float().log_softmax(1)


def run_stage(
    run: StageInputs, out: Path, settings: EncoderSettings, base: ModelSettings, metric: str | None
) -> None:
    """A frozen encoder is given no metric, since it has no epoch to choose."""
    base, folder = pinned(base), out / ENCODER
    set_seed(settings.seed)
    encoder = UtteranceEncoder(base.name, base.revision, exact=True)
    if metric:
        _fine_tune(encoder, run, settings, DevSet.load(run, metric), out)
    encoder.model.save_pretrained(folder)
    encoder.tokenizer.save_pretrained(folder)
    write_json(folder / SOURCE, base.model_dump(include={"name", "revision"}))


def _fine_tune(
    encoder: UtteranceEncoder, run: StageInputs, settings: EncoderSettings, dev: DevSet, out: Path
) -> None:
    """Leaves the encoder as it was after its best epoch on dev."""
    labels, train = dev.labels, load_examples(run, "train")
    # A long utterance is trained on by its beginning.
    first = dict(reversed(list(encoder.pieces(_labelled_texts(train)))))
    tokens = [torch.tensor(first[number]) for number in range(len(first))]
    gold = torch.tensor([labels.index(label) for label in gold_labels(train)])
    steps = _plan_steps([len(ids) for ids in tokens], settings)
    # A third of a base encoder's weights, of which a step would touch a few rows.
    encoder.model.get_input_embeddings().requires_grad_(False)
    model, dtype = _Classifier(encoder.model, len(labels)), this_machine().dtype

    def loss(step: int) -> Tensor:
        examples = steps[step].examples
        found = model([tokens[example] for example in examples])
        mean = nn.functional.nll_loss(found, gold[examples].to(found.device))
        return require_finite(mean, step, "classic.encoder.learning_rate")

    @torch.no_grad()
    def score_dev() -> Array:
        model.eval()
        with torch.autocast(encoder.model.device.type, dtype, enabled=dtype != torch.float32):
            features = encoder.features(_labelled_texts(load_examples(run, "dev")))
        return np.asarray(model.head(features.to(encoder.model.device)).double().cpu())

    training = TrainSettings(
        learning_rate=settings.learning_rate,
        warmup=0.06,
        max_grad_norm=1,
        checkpoint_seconds=300,  # each holds three times the encoder's weights
        report_to="none",
    )
    fit(model, steps, loss, dev, score_dev, training, dtype, settings.seed, out)


def _labelled_texts(dialogues: Sequence[Dialogue]) -> list[str]:
    return [dialogue.turns[turn].text for dialogue in dialogues for turn in dialogue.targets]


def _plan_steps(lengths: Sequence[int], settings: EncoderSettings) -> list[Step]:
    generator, size = random.Random(settings.seed), settings.utterances_per_step
    steps: list[Step] = []
    for epoch in range(1, settings.epochs + 1):
        order, batches = generator.sample(range(len(lengths)), len(lengths)), []
        for start in range(0, len(order), size * SORTED_STEPS):
            alike = sorted(order[start : start + size * SORTED_STEPS], key=lengths.__getitem__)
            batches += [Step(epoch, alike[i : i + size]) for i in range(0, len(alike), size)]
        steps += generator.sample(batches, len(batches))
    return steps
