"""Predictions beside the user's own columns, as JSON Lines or as a spreadsheet."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from pydantic_core import to_json

from ..core.errors import UserError
from ..core.storage import protect_inputs, replacing
from ..data.columns import key
from ..data.spreadsheet import write_sheet
from ..data.table import cell_text
from ..knowledge.kinds import BUILT_IN
from ..models.manifest import Manifest
from .row_store import Part, RowStore

JSON_SUFFIXES = (".jsonl", ".ndjson")
TABLE_SUFFIXES = (*JSON_SUFFIXES, ".csv", ".xlsx")
PLAIN = {"dialogue": "dialogue_id", "turn": "turn", "speaker": "speaker", "text": "text"}
ROW = (*PLAIN.values(), "label", "gold", "probabilities")
EXPLANATION = ("profile", "explicit", "implicit", "demonstrations")


def check_name(output: Path, inputs: Iterable[Path], suffixes: Sequence[str]) -> None:
    if output.suffix.lower() not in suffixes:
        *others, last = (suffix for suffix in suffixes if suffix != ".ndjson")
        raise UserError(f"{output}: the name should end in {', '.join(others)} or {last}.")
    if output.is_dir():
        raise UserError(f"{output} is a folder.")
    protect_inputs(output, inputs)
    # Found now, and not after hours of work.
    output.parent.mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=output.parent).close()


def write_output(output: Path, store: RowStore, manifest: Manifest, explain: bool) -> None:
    if output.suffix.lower() in JSON_SUFFIXES:
        with replacing(output) as temporary, temporary.open("wb") as file:
            file.writelines(line + b"\n" for line in json_lines(store))
    else:
        write_sheet(output, *_sheet(store, manifest, explain))


def _rows(store: RowStore) -> Iterator[tuple[Part, list[Any], dict[str, Any] | None]]:
    for part, cells, result in store.in_file_order():
        filled = (cell is not None and str(cell).strip() for cell in cells)
        if result or (part.header and any(filled)):
            yield part, [*cells, *[None] * (len(part.header) - len(cells))], result


def _free(name: str, taken: Iterable[str]) -> str:
    while name in taken:
        name = f"input_{name}"
    return name


def json_lines(store: RowStore) -> Iterator[bytes]:
    """A prediction row, then the input's fields. A name that is taken gets `input_` first."""
    for part, cells, result in _rows(store):
        row = result or dict.fromkeys(ROW)
        own = {place: role for role, place in part.roles.items()}
        for place, (name, cell) in enumerate(zip(part.header, cells, strict=False)):
            role = own.get(place, "")
            if role == name == "text" or (not result and name == PLAIN.get(role)):
                row[name] = cell_text(cell)
                if isinstance(cell, list):
                    row[_free(name, row)] = cell
            elif name == {**PLAIN, "label": "label"}.get(role):
                if cell_text(cell) != cell_text(row["gold" if role == "label" else name]):
                    row[_free(name, row)] = cell
            elif name or cell not in (None, ""):
                row[_free(name or f"column_{place + 1}", row)] = cell
        if part.split:
            row.setdefault("split", part.split)
        yield to_json(row, inf_nan_mode="null")


def _sheet(
    store: RowStore, manifest: Manifest, explain: bool
) -> tuple[list[str], Iterator[list[Any]]]:
    """The user's table as it was, with columns added on the right."""
    added = added_names(store, manifest, explain)
    names = {id(part): column_names(part, added) for part in store.parts}
    header = list(dict.fromkeys(name for some in names.values() for name in some))

    def rows() -> Iterator[list[Any]]:
        for part, cells, result in _rows(store):
            if result and not part.header:
                cells = [result[name] for name in (*PLAIN.values(), "gold")]
            given = {"split": part.split} | dict(zip(names[id(part)], cells, strict=False))
            yield [given.get(name) for name in header] + added_cells(
                result, store, manifest, explain
            )

    return header + added, rows()


def column_names(part: Part, added: Sequence[str]) -> list[str]:
    names: list[str] = []
    taken = set(map(key, added))
    gold = part.roles.get("label")
    if renamed := gold is not None and key(part.header[gold]) == "label":
        taken.add("gold")
    for place, name in enumerate(part.header or (*PLAIN.values(), "gold")):
        name = name or f"column_{place + 1}"
        while key(name) in taken or name in names:
            name = f"input_{name}"
        names.append("gold" if renamed and place == gold else name)
    return names + ["split"] * bool(part.split and "split" not in names)


def _own_knowledge(manifest: Manifest) -> list[tuple[str, str]]:
    kinds = manifest.knowledge.wanted.items()
    return [(name, field) for name, kind in kinds if name not in BUILT_IN for field in kind.fields]


def added_names(store: RowStore, manifest: Manifest, explain: bool) -> list[str]:
    names = ["label", "confidence", *(f"p_{label}" for label in manifest.labels)]
    names += [*EXPLANATION, *map(".".join, _own_knowledge(manifest))] * explain
    return names + sorted(store.marks)


def added_cells(
    result: dict[str, Any] | None, store: RowStore, manifest: Manifest, explain: bool
) -> list[Any]:
    if not result:
        return [None] * len(added_names(store, manifest, explain))
    shares = {label: round(share, 6) for label, share in result["probabilities"].items()}
    cells = [result["label"], shares[result["label"]], *shares.values()]
    if why := result.get("explanation"):
        shown = "\n".join(f"{found['label']}: {found['text']}" for found in why["demonstrations"])
        cells += [why["profile"], why["explicit"], why["implicit"], shown]
        known = why.get("knowledge", {})
        cells += [known.get(kind, {}).get(field) for kind, field in _own_knowledge(manifest)]
    return cells + [result.get(mark) for mark in sorted(store.marks)]
