"""Stored files: atomic writes, JSON, digests, format versions and the user's cache folder."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from .errors import UserError


def cache_folder() -> Path:
    """Where knowledge, vectors and downloaded datasets are kept between runs."""
    folder = Path(os.environ.get("PRC_EMO_CACHE") or user_cache_path("prc-emo"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def bundled(folder: str) -> Path:
    """One of the package's data folders: configs, prompts or retrieval_bank."""
    return Path(str(files(f"{__package__}.{folder}")))


def sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def link(source: str | Path, target: str | Path) -> None:
    """A stage's files are never changed, so a hard link does for a copy."""
    try:
        os.link(source, target)
    except OSError:  # cloud drives have no links
        shutil.copy(source, target)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield temporary
        sync(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_jsonl(path: Path, rows: Iterable[object]) -> None:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.writelines(encode(row) + "\n" for row in rows)


def read_jsonl(path: Path) -> Iterator[Any]:
    with path.open(encoding="utf-8") as file:
        yield from map(json.loads, file)


def digest(value: object) -> str:
    """A stable hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def model_identity(name: str) -> object:
    """A hub model is known by its name; a folder also by its files, which can be replaced."""
    if not Path(name).is_dir():
        return name
    stats = {file.name: file.stat() for file in Path(name).iterdir() if file.is_file()}
    return {file: [stat.st_size, stat.st_mtime_ns] for file, stat in stats.items()}


def cached_revision(name: str, revision: str | None) -> str | None:
    """The commit of a hub model that has been downloaded here, for the record."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # not a hub name
        if isinstance(path := try_to_load_from_cache(name, "config.json", revision=revision), str):
            return Path(path).parent.name
    return revision


def check_format(path: Path, found: object, newest: int) -> None:
    if found not in range(1, newest + 1):
        raise UserError(
            f"{path} has format version {found}, and this prc-emo reads up to version {newest}. "
            "Upgrade prc-emo."
        )
