"""The train stage of a zero-shot model. It changes no weight, and fits only the correction."""

import logging
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from ...core.errors import UserError, did_you_mean
from ...core.progress import progress_bar
from ...core.stage import RunFiles, StageInputs
from ...core.storage import file_digest, write_json, write_text
from ...core.templates import template_source
from ...data.dialogue import Passage, load_labels, load_split, turns_of
from ...data.emotions import synonyms
from ...data.settings import Reading
from ...knowledge.settings import KnowledgeSettings
from ...llm.log_probs import LogProbs
from ...llm.settings import ModelSettings, ScoringSettings
from ...metrics.scores import check_metric
from ...prompting.settings import PromptSettings
from ...training.record import TrainingRecord
from ..card import write_card
from . import correction
from .labellers import Labeller, open_labeller
from .manifest import TEMPLATE, ZeroShotManifest
from .samples import Samples
from .settings import SERVER_KEYS, ServerSettings, ZeroShotSettings

log = logging.getLogger(__name__)


def uncorrected(
    run: RunFiles,
    settings: ZeroShotSettings,
    base: ModelSettings,
    prompt: PromptSettings,
    server: ServerSettings | None,
    seed: int,
    reading: Reading | None,
) -> tuple[ZeroShotManifest, Samples]:
    """The model before its correction, and the turns that the correction is fitted to."""
    labels, frame = load_labels(run), None
    for key in ("definitions", "shares"):
        if unknown := sorted(getattr(settings, key).keys() - set(labels)):
            hint = did_you_mean(unknown[0], labels)
            raise UserError(f'zero_shot.{key}: "{unknown[0]}" is not one of the labels.{hint}')
    if not server:
        from ...llm.chat import ChatFrame
        from ...llm.loading import load_tokenizer, pinned

        base = pinned(base)
        frame = ChatFrame.of(load_tokenizer(base.name, base.revision), prompt.chat)
    samples = Samples.of(load_split(run, "train"), settings, (reading or Reading()).speakers, seed)
    reach = server.model_dump(include=SERVER_KEYS) if server else {}
    manifest = ZeroShotManifest(
        labels=labels,
        temperature=1,
        base_model=base,
        prompt=prompt,
        knowledge=KnowledgeSettings(enabled=False, **reach),
        reading=reading,
        through_server=bool(server),
        frame=frame,
        definitions=settings.definitions,
        examples=samples.examples,
    )
    return manifest, samples


def run_stage(
    run: StageInputs,
    out: Path,
    settings: ZeroShotSettings,
    base: ModelSettings,
    prompt: PromptSettings,
    server: ServerSettings | None,
    seed: int,
    reading: Reading | None,
    scoring: ScoringSettings,
    metric: str,
) -> None:
    manifest, samples = uncorrected(run, settings, base, prompt, server, seed, reading)
    labels, temperature = manifest.labels, 1.0
    check_metric(metric, labels)
    with closing(open_labeller(manifest, scoring)) as labeller:
        if samples.examples and samples.labelled:
            labeller.reword(manifest := _with_helpful_examples(labeller, samples.labelled))
        scores, _ = _answered(labeller, samples.unlabelled, "sample")
        bias = _unsupervised_bias(scores, settings, manifest)
        if samples.labelled:
            found, gold = _answered(labeller, samples.labelled, "labelled turns")
            bias, temperature = correction.calibrated(found, list(map(labels.index, gold)), bias)
    counts = np.bincount((scores - bias).argmax(1), minlength=len(labels))
    shares = (counts + 0.5) / (counts + 0.5).sum()
    fitted = {"bias": tuple(bias), "shares": tuple(shares), "temperature": temperature}
    folder = out / "model"
    write_text(folder / TEMPLATE, template_source("zero_shot", prompt.templates))
    manifest = manifest.model_copy(update=fitted).named(folder)
    manifest.save(folder)
    record = TrainingRecord(
        seed=seed,
        device="a server" if server else "this machine",
        precision="untrained",
        metric=metric,
        utterances=len(manifest.examples) + sum(len(p.turns) for p in samples.labelled),
        data_digest=file_digest(run / run.training_set),
        teacher=None,
    )
    write_json(out / "training.json", record.model_dump())
    write_card(out, folder, manifest, record, None)
    shown = ", ".join(f"{x} {n / len(scores):.0%}" for x, n in zip(labels, counts, strict=True))
    log.info("  of %d sample turns it labels %s", len(scores), shown)


def _with_helpful_examples(labeller: Labeller, labelled: Sequence[Passage]) -> ZeroShotManifest:
    """Examples can ruin a small LLM's labels, so they stay only if they improve them."""
    choices = labeller.manifest.model_copy(update={"examples": []}), labeller.manifest
    misfits = []
    for manifest in choices:
        labeller.reword(manifest)
        scores, gold = _answered(labeller, labelled, "labelled turns")
        misfits.append(correction.misfit(scores, list(map(manifest.labels.index, gold))))
    helpful = misfits[1] < misfits[0]
    log.info("  examples %s", "help, and are kept" if helpful else "do not help, and are left out")
    return choices[helpful]


def _answered(
    labeller: Labeller, passages: Sequence[Passage], title: str
) -> tuple[LogProbs, list[str]]:
    """The scores and the gold labels of those turns whose requests did not fail."""
    gold = np.array([str(dialogue.turns[turn].label) for dialogue, turn in turns_of(passages)])
    if not len(gold):
        raise UserError("The train split has no turn by data.speakers.")
    with progress_bar(title, len(gold), "utterances") as bar:
        scores, _ = labeller.scores(passages, bar.update)
    kept = ~np.isnan(scores[:, 0])
    if not kept.any():
        raise UserError(f"{labeller.manifest.base_model.name} answered no request with a label.")
    return scores[kept], gold[kept].tolist()


def _unsupervised_bias(
    scores: LogProbs, settings: ZeroShotSettings, manifest: ZeroShotManifest
) -> LogProbs:
    labels, bias = manifest.labels, np.zeros(scores.shape[1])
    if not (settings.correct_bias or settings.shares):
        return bias
    if len(scores) < correction.FEWEST or not correction.is_graded(scores):
        cause = "the server gives no log-probabilities"
        if len(scores) < correction.FEWEST:
            cause = f"there are fewer than {correction.FEWEST} turns to fit to"
        if settings.shares:
            raise UserError(f"zero_shot.shares can have no effect, as {cause}. Remove it.")
        log.info("  no bias is corrected, as %s", cause)
        return bias
    shares = {labels.index(label): share for label, share in settings.shares.items()}
    bias += correction.mean_bias(scores) * settings.correct_bias
    if not shares and (neutral := synonyms(labels).get("neutral")):
        shares = correction.share_to_keep(scores, bias, labels.index(neutral))
    return correction.matching_shares(scores, bias, shares)
