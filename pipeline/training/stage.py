"""The train stage: fine-tune an adapter along the curriculum and keep the best one on dev."""

from pathlib import Path

from ..curriculum.settings import CurriculumSettings
from ..data.dialogue import gold_labels, load_labels, load_split
from ..data.settings import Reading
from ..evaluation.metrics import check_metric
from ..hardware import this_machine
from ..knowledge.settings import KnowledgeSettings
from ..model.folder import Manifest, save_model, starting_point
from ..model.loading import pinned
from ..model.scoring import LocalScorer
from ..model.settings import ModelSettings
from ..prompting.settings import PromptSettings
from ..prompting.stage import load_answers, load_frame, load_prompts
from ..retrieval.settings import RetrievalSettings
from ..storage import read_json
from ..team import Team
from .monitor import Monitor, judged
from .objective import Objective
from .record import log_to_run, write_record
from .settings import TrainSettings
from .syllabus import load_syllabus
from .trainer import make_trainer


def run_stage(
    run: Path,
    out: Path,
    settings: TrainSettings,
    curriculum: CurriculumSettings,
    base: ModelSettings,
    prompt: PromptSettings,
    knowledge: KnowledgeSettings,
    retrieval: RetrievalSettings,
    metric: str,
    seed: int,
    reading: Reading | None,
    team: Team,
) -> None:
    labels, answers = load_labels(run), load_answers(run)
    check_metric(metric, labels)
    syllabus = load_syllabus(run, settings, curriculum, seed)
    whole_prompt = settings.loss == "all"
    objective = Objective(load_prompts(run, "train"), answers.trained, syllabus, whole_prompt)

    base, earlier = starting_point(base)
    base, checkpoints = pinned(base), out / ".checkpoints"
    log_to_run(run, out)
    trainer = make_trainer(
        base, settings, objective, seed, checkpoints, team, prompt.max_tokens, earlier
    )
    model = trainer.model

    dev_prompts, dev_gold = load_prompts(run, "dev"), gold_labels(load_split(run, "dev"))
    scorer = LocalScorer(model, answers.scored, team.leaders(trainer.tokens_per_pass), team)

    def score_dev() -> dict[str, float]:
        return judged(scorer.split_scores(dev_prompts, "dev"), dev_gold, labels, metric)

    monitor = Monitor(checkpoints, syllabus.steps, score_dev, settings.checkpoint_seconds, team)
    monitor.train(trainer, metric)
    if not team.leads:
        return

    if retrieval.k:
        revision = read_json(run / "bank" / "summary.json")["encoder_revision"]
        retrieval = retrieval.model_copy(update={"encoder_revision": revision})
    manifest = Manifest(
        labels=labels,
        temperature=monitor.best["temperature"],
        base_model=base,
        prompt=prompt,
        frame=load_frame(run),
        knowledge=knowledge,
        retrieval=retrieval,
        reading=reading,
    )
    save_model(out / "model", model, trainer.processing_class, manifest, run)
    write_record(run, out, monitor, settings, curriculum, metric, this_machine().dtype, seed)
