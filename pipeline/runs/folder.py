"""A run's folder: which stages are finished, and how a stage's files take their place."""

import logging
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..core.errors import UserError
from ..core.stage import Stage
from ..core.storage import (
    CLUTTER,
    RECIPE,
    RECORDS,
    check_format,
    digests,
    give_usual_mode,
    is_empty,
    link,
    read_json,
    remove,
    sync,
    write_json,
    write_text,
)

log = logging.getLogger(__name__)

FORMAT = 1
EARLIER = "earlier"
SCORES = (
    "predictions.jsonl",
    "predictions.dev.jsonl",
    "metrics.json",
    "report.html",
    "figures",
    "agreement.json",
)


class RunFolder:
    """`.stages/NAME.json` records a finished stage's fingerprint and the digest of each file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.records = path / RECORDS

    @contextmanager
    def locked(self) -> Iterator[None]:
        new = not self.path.exists()
        if not new and not self.records.exists() and not is_empty(self.path):
            raise UserError(
                f"{self.path} holds other files, which a run could replace. Set output to a new "
                "or empty folder."
            )
        self.records.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.records / "lock").acquire(blocking=False)
        except Timeout:
            raise UserError(
                f"Another run is using {self.path}. Wait, or set another output."
            ) from None
        try:
            with lock:
                yield
        finally:
            if new and not any(self.records.glob("*.json")):
                shutil.rmtree(self.path)  # not even the data could be read

    def is_fresh(self, stage: str, fingerprint: str) -> bool:
        record = self._record(stage)
        files = record.get("files", {})
        return record.get("fingerprint") == fingerprint and digests(self.path, files) == files

    def _record(self, stage: str) -> dict[str, Any]:
        """Empty if there is none, or if it is damaged. The stage then runs again."""
        path = self.records / f"{stage}.json"
        try:
            record = read_json(path)
            check_format(path, record["format"], FORMAT)
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            return {}
        return dict(record)

    @property
    def has_model(self) -> bool:
        return (self.path / "model").exists()

    def has_run(self, stage: str) -> bool:
        return (self.records / f"{stage}.json").exists()

    def workplace(self, stage: str, fingerprint: str) -> Path:
        """Where a stage writes. Its hidden files outlive an interruption, for it to resume from."""
        folder = self.records / f"{stage}-{fingerprint[:16]}"
        folder.mkdir(exist_ok=True)
        for unfinished in folder.glob("[!.]*"):
            remove(unfinished)
        return folder

    def adopt(self, other: "RunFolder", stage: Stage[Any], fingerprint: str, recipe: str) -> bool:
        """Take a stage from another run, if it has it."""
        if not other.is_fresh(stage.name, fingerprint):
            return False
        workplace = self.workplace(stage.name, fingerprint)
        for file in digests(other.path, stage.writes):
            (workplace / file).parent.mkdir(parents=True, exist_ok=True)
            (shutil.copy if file in stage.editable else link)(other.path / file, workplace / file)
        self.publish(stage, fingerprint, workplace, recipe)
        return True

    def publish(self, stage: Stage[Any], fingerprint: str, workplace: Path, recipe: str) -> None:
        """Move a stage's files into the run, in place of the earlier ones, and record them."""
        give_usual_mode(workplace)
        files = digests(workplace, (path.name for path in workplace.glob("[!.]*")))
        for file in files:
            sync(workplace / file)
        editable = {name: files.pop(name) for name in stage.editable if name in files}
        # These are written first, so that a full disk stops us before anything is removed.
        record = {
            "format": FORMAT,
            "fingerprint": fingerprint,
            "files": files,
            "editable": editable,
        }
        write_json(workplace / ".record.json", record)
        write_text(workplace / ".recipe", recipe)
        if "model" in stage.writes and self.has_model:
            self._keep_model(stage)
        self._keep_others_work(stage)
        if "model" in stage.writes:
            (workplace / ".recipe").replace(self.path / RECIPE)
        for name in stage.writes:
            remove(self.path / name)
            if (workplace / name).exists():
                (workplace / name).rename(self.path / name)
        (workplace / ".record.json").replace(self.records / f"{stage.name}.json")
        for folder in self.records.glob(f"{stage.name}-*"):
            remove(folder)

    def _keep_model(self, stage: Stage[Any]) -> None:
        """Set the model aside with its recipe, scores and records, as a run in its own right."""
        records = (f"{RECORDS}/{name}.json" for name in (stage.name, "evaluate"))
        place = self._set_aside([*stage.writes, *SCORES, RECIPE, *records])
        log.warning("The model that this one replaces is kept in %s", place)

    def _keep_others_work(self, stage: Stage[Any]) -> None:
        """Set aside any file that the stage would replace and that the user added or changed."""
        records = [self._record(path.stem) for path in self.records.glob("*.json")]
        ours = {
            item
            for r in records
            for part in ("files", "editable")
            for item in r.get(part, {}).items()
        }
        found = digests(self.path, stage.writes, "*")
        others = [name for name, _ in found.items() - ours if Path(name).name not in CLUTTER]
        if others:
            place = self._set_aside(others)
            log.warning("Added or changed files, such as %s, are kept in %s", min(others), place)

    def _set_aside(self, names: Iterable[str]) -> Path:
        place = next(p for n in count(1) if not (p := self.path / EARLIER / str(n)).exists())
        for name in names:
            if (self.path / name).exists():
                (place / name).parent.mkdir(parents=True, exist_ok=True)
                (self.path / name).rename(place / name)
        return place
