"""A run's folder: which stages are finished, and how a stage's files take their place."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from .errors import UserError
from .storage import check_format, file_digest, link, read_json, sync, write_json

if TYPE_CHECKING:
    from .stages import Stage

FORMAT = 1


class RunFolder:
    """`.stages/NAME.json` records a finished stage's fingerprint and the digest of each file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.records = path / ".stages"

    @contextmanager
    def locked(self) -> Iterator[None]:
        new = not self.path.exists()
        if not new and not self.records.exists() and any(self.path.iterdir()):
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

    def digests(self, names: Iterable[str]) -> dict[str, str]:
        """The digest of each file at or below the given names."""
        return _digests(self.path, (self.path / name for name in names))

    def is_fresh(self, stage: str, fingerprint: str) -> bool:
        path = self.records / f"{stage}.json"
        if not path.exists():
            return False
        record = read_json(path)
        check_format(path, record["format"], FORMAT)
        files = record["files"]
        return bool(record["fingerprint"] == fingerprint and self.digests(files) == files)

    def has_run(self, stage: str) -> bool:
        return (self.records / f"{stage}.json").exists()

    def workplace(self, stage: str, fingerprint: str) -> Path:
        """Where a stage writes. Its hidden files outlive an interruption, for it to resume from."""
        folder = self.records / f"{stage}-{fingerprint[:16]}"
        folder.mkdir(exist_ok=True)
        for unfinished in folder.glob("[!.]*"):
            _remove(unfinished)
        return folder

    def adopt(self, other: "RunFolder", stage: "Stage", fingerprint: str) -> bool:
        """Take a stage from another run, if it has it."""
        if not other.is_fresh(stage.name, fingerprint):
            return False
        workplace = self.workplace(stage.name, fingerprint)
        for file in other.digests(stage.writes):
            (workplace / file).parent.mkdir(parents=True, exist_ok=True)
            link(other.path / file, workplace / file)
        self.publish(stage, fingerprint, workplace)
        return True

    def publish(self, stage: "Stage", fingerprint: str, workplace: Path) -> None:
        """Move a stage's files into the run, in place of the earlier ones, and record them."""
        files = _digests(workplace, workplace.glob("[!.]*"))
        for file in files:
            sync(workplace / file)
        final = {name: digest for name, digest in files.items() if name not in stage.drafts}
        # The record is written first, so that a full disk stops us before anything is removed.
        draft = workplace / ".record.json"
        write_json(draft, {"format": FORMAT, "fingerprint": fingerprint, "files": final})
        for name in stage.writes:
            _remove(self.path / name)
            if (workplace / name).exists():
                (workplace / name).rename(self.path / name)
        draft.replace(self.records / f"{stage.name}.json")
        for folder in self.records.glob(f"{stage.name}-*"):
            _remove(folder)


def _digests(root: Path, paths: Iterable[Path]) -> dict[str, str]:
    files = (file for path in paths for file in (path, *path.rglob("[!.]*")) if file.is_file())
    return {file.relative_to(root).as_posix(): file_digest(file) for file in files}


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
