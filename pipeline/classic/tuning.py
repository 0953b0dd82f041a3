"""The encoder stage: keep the encoder as it is, or first teach it to label single utterances."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import set_seed

from ..data.dialogue import Dialogue, gold_labels, load_labels, load_split, load_taught
from ..evaluation.metrics import check_metric
from ..hardware import this_machine
from ..model.folder import ENCODER
from ..model.loading import pinned
from ..model.settings import ModelSettings
from ..storage import write_json
from ..training.monitor import judged, require_finite
from ..training.settings import TrainSettings
from ..training.steps import Step
from .encoder import UtteranceEncoder
from .fitting import fit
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
    run: Path, out: Path, settings: EncoderSettings, base: ModelSettings, metric: str | None
) -> None:
    """A frozen encoder is given no metric, since it has no epoch to choose."""
    base, folder = pinned(base), out / ENCODER
    set_seed(settings.seed)
    encoder = UtteranceEncoder(base.name, base.revision, exact=True)
    if metric:
        _fine_tune(encoder, run, settings, metric, out / ".checkpoints")
    encoder.model.save_pretrained(folder)
    encoder.tokenizer.save_pretrained(folder)
    write_json(folder / SOURCE, base.model_dump(include={"name", "revision"}))


def _fine_tune(
    encoder: UtteranceEncoder, run: Path, settings: EncoderSettings, metric: str, folder: Path
) -> None:
    """Leaves the encoder as it was after its best epoch on dev."""
    labels, train, dev = load_labels(run), load_taught(run, "train"), load_split(run, "dev")
    check_metric(metric, labels)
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
    def score_dev() -> dict[str, float]:
        model.eval()
        with torch.autocast(encoder.model.device.type, dtype, enabled=dtype != torch.float32):
            features = encoder.features(_labelled_texts(dev))
        rows = model.head(features.to(encoder.model.device)).double().cpu().numpy()
        return judged(rows, gold_labels(dev), labels, metric)

    training = TrainSettings(
        learning_rate=settings.learning_rate,
        warmup=0.06,
        max_grad_norm=1,
        checkpoint_seconds=300,  # each holds three times the encoder's weights
        report_to="none",
    )
    fit(model, steps, loss, score_dev, metric, training, dtype, settings.seed, folder)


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
