"""Blind labelling: sheets with the labels hidden, and the entries that two judges confirm."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import create_model

from ...core.errors import UserError, did_you_mean
from ...core.templates import Template, check_macros, one_line
from ...data.columns import key
from ...data.readers.sheets import read_sheet
from ...data.settings import SourceSettings
from ...data.spreadsheet import write_sheet
from ...data.table import cell_text
from ...data.text import clean_label
from ...knowledge.ask import answers_to
from ...knowledge.request import Form, Request, schema_text
from ...knowledge.settings import KnowledgeSettings
from .rounds import Round, kept_counts, latest_round, load_rounds, save_round, write_bank
from .write import one_of

HEADER = ("id", "dialogue", "speaker", "text", "label")
OTHER = "other"  # a judge's answer where no label fits


def export_sheet(folder: Path, output: Path) -> str:
    current = latest_round(folder)
    _check_new(output)
    rows = ((d.id, d.dialogue_id, d.speaker, d.text, "") for d in current.drafts)
    write_sheet(output, HEADER, rows)
    return (
        f"Wrote {len(current.drafts)} utterances to {output}. Give a copy to each of two people, "
        f"who fill in `label` with one of {', '.join(current.labels)} or {OTHER}."
    )


def judge(folder: Path, output: Path, llm: KnowledgeSettings, templates: Path | None) -> str:
    """An LLM fills in a sheet in a person's place. It too never sees the writer's labels."""
    current = latest_round(folder)
    _check_new(output)
    check_macros("bank", templates)
    template = Template("bank", templates, labels=current.labels)
    form = create_model("Verdict", __base__=Form, label=one_of(current.labels))
    task, schema = template.render("judge_task"), schema_text(form)
    lines = [
        template.render("turn", draft.speaker, one_line(draft.text)) for draft in current.drafts
    ]
    requests = [
        Request(task, "".join(lines[index - draft.turn : index + 1]), "", form, schema)
        for index, draft in enumerate(current.drafts)
    ]
    # The labels are listed in the prompt, so a penalty would fall on the answer itself.
    replies = answers_to(requests, llm.model_copy(update={"repetition_penalty": 1.0}))
    rows = (
        (d.id, d.dialogue_id, d.speaker, d.text, reply["label"] if reply else OTHER, llm.model)
        for d, reply in zip(current.drafts, replies, strict=True)
    )
    write_sheet(output, (*HEADER, "model"), rows)
    return f"{llm.model} labelled {len(requests)} utterances in {output}"


def verify(folder: Path, first: Path, second: Path) -> str:
    """Keep the utterances on which both sheets agree with the writer."""
    from sklearn.metrics import cohen_kappa_score

    current = latest_round(folder)
    (a, a_model), (b, b_model) = _answers(first, current), _answers(second, current)
    if first.samefile(second) or (a_model and a_model == b_model):
        raise UserError(f"{first} and {second} must come from two different judges.")
    ids = [draft.id for draft in current.drafts]
    labelled_by = "model" if a_model or b_model else "people"
    answers = dict(zip(ids, zip(a, b, strict=True), strict=True))
    current = current.model_copy(update={"answers": answers, "labelled_by": labelled_by})
    save_round(folder, current)
    bank = write_bank(folder)

    def share(left: Sequence[str], right: Sequence[str]) -> str:
        return f"{sum(x == y for x, y in zip(left, right, strict=True)) / len(left):.1%}"

    written = [draft.label for draft in current.drafts]
    kappa = f"{cohen_kappa_score(a, b):.2f}" if len({*a, *b}) > 1 else "undefined"
    counts = kept_counts(load_rounds(folder))
    return (
        f"Round {current.number}: kept {kept_counts([current]).total()} of {len(ids)} utterances, "
        f"{'model-labelled' if labelled_by == 'model' else 'labelled by people'}.\n"
        f"The judges agree with each other on {share(a, b)} (Cohen's kappa {kappa}), and with the "
        f"writer on {share(a, written)} and {share(b, written)}.\n"
        f"The bank now has {', '.join(f'{label} {counts[label]}' for label in current.labels)}.\n"
        f"Use it with retrieval.sources=train,{bank} or write another round."
    )


def _check_new(output: Path) -> None:
    if output.suffix.lower() not in (".csv", ".xlsx"):
        raise UserError(f"{output}: a sheet's name should end in .xlsx or .csv.")
    if output.exists():
        raise UserError(f"{output} exists, and may hold someone's answers. Name another file.")


def _answers(path: Path, current: Round) -> tuple[list[str], str]:
    """A sheet's label for each draft, and the model that filled it in, if one did."""
    table = read_sheet(path, SourceSettings())
    header = [key(name) for name in table.header]
    for column in ("id", "label"):
        if column not in header:
            raise UserError(f'{path} has no "{column}" column, as an exported sheet does.')
    allowed, known = (*current.labels, OTHER), {draft.id for draft in current.drafts}
    answers: dict[str, str] = {}
    model = ""
    for number, cells in table.rows:
        row = dict(zip(header, (clean_label(cell_text(cell)) for cell in cells), strict=False))
        if not any(row.values()):
            continue
        name, label = row.get("id", ""), row.get("label", "").removeprefix("'")
        if name not in known or name in answers:
            cause = "is there twice" if name in answers else f"is not of round {current.number}"
            raise UserError(f'{path}, row {number}: the id "{name}" {cause}.')
        if label not in allowed:
            raise UserError(
                f'{path}, row {number}: label "{label}" is not one of {", ".join(allowed)}.'
                + did_you_mean(label, allowed)
            )
        answers[name], model = label, model or row.get("model", "")
    if missing := [draft.id for draft in current.drafts if draft.id not in answers]:
        raise UserError(f"{path} lacks {len(missing)} of the utterances, such as {missing[0]}.")
    return [answers[draft.id] for draft in current.drafts], model
