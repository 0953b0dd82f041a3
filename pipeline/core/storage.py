"""Stored files: atomic writes, JSON, digests, format versions and the user's cache folder."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from glob import escape
from importlib.resources import files
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path
from psutil import pid_exists

from .errors import UserError

MANIFEST = "prc_emo.json"  # what makes a folder a model's
RECIPE, RECORDS = "recipe.yaml", ".stages"  # in a run's folder
CLUTTER = (".DS_Store", "Thumbs.db", "desktop.ini")  # file browsers leave these in any folder
SAMPLES, SAMPLE_BYTES = 256, 2**18


def cache_folder() -> Path:
    """Where knowledge, vectors and downloaded datasets are kept between runs."""
    folder = Path(os.environ.get("PRC_EMO_CACHE") or user_cache_path("prc-emo"))
    folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder


def bundled(folder: str) -> Path:
    """One of the package's data folders: configs, prompts or retrieval_bank."""
    return Path(str(files(f"prc_emo.{folder}")))


def sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def link(source: str | Path, target: str | Path) -> None:
    """A stage's files are never changed, so a hard link does for a copy."""
    try:
        os.link(source, target)
    except OSError:  # cloud drives have no links
        shutil.copy(source, target)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def is_run(folder: Path) -> bool:
    return (folder / RECORDS).is_dir() or (folder / "model" / MANIFEST).is_file()


def is_empty(folder: Path) -> bool:
    return all(path.name in CLUTTER for path in folder.iterdir())


def protect_inputs(output: Path, inputs: Iterable[Path]) -> None:
    """Refuse to write over a file that the command reads, or one in a folder that it reads."""
    if not output.exists():
        return
    places = [output, *output.resolve().parents]
    for path in filter(Path.exists, inputs):
        if any(map(path.samefile, places)):
            where = "is" if path.is_file() else f"is part of {path}, which is"
            raise UserError(f"{output} {where} the input. Write to another file.")


def give_usual_mode(folder: Path) -> None:
    """safetensors makes its files private, whatever the umask, unlike the files beside them."""
    for file in folder.rglob("*.safetensors"):
        with suppress(OSError):  # some file systems have no modes
            file.chmod(folder.stat().st_mode & 0o666)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, for a file or a folder. It replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # What a killed process was writing has no other chance to be removed.
    for left in path.parent.glob(f".prc-emo.*.{escape(path.name)}"):
        owner = left.name.split(".")[2]
        if owner.isdigit() and not pid_exists(int(owner)):
            remove(left)
    temporary = path.with_name(f".prc-emo.{os.getpid()}.{path.name}")
    try:
        if path.is_file():
            temporary.touch(0o600)  # the file may be private, and so is its draft
        yield temporary
        if temporary.is_file():
            sync(temporary)
        if path.exists():
            with suppress(OSError):
                shutil.copymode(path, temporary)
        if temporary.is_dir() and path.is_dir() and is_empty(path):
            shutil.rmtree(path)
        temporary.replace(path)
    finally:
        remove(temporary)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def read_typed[Value](path: Path, parse: Callable[[bytes], Value]) -> Value:
    """A stored file, through the parser of its pydantic model."""
    try:
        return parse(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged. Run its stage again.") from error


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


def digests(root: Path, names: Iterable[str], pattern: str = "[!.]*") -> dict[str, str]:
    """The digest of each file at or below the given names."""
    paths = (found for name in names for found in (root / name, *(root / name).rglob(pattern)))
    return {
        path.relative_to(root).as_posix(): file_digest(path) for path in paths if path.is_file()
    }


def sampled_digest(path: Path) -> str:
    """A digest of a whole file of up to 64 MiB, or of that much of a larger one, evenly spread."""
    size = path.stat().st_size
    found = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for start in range(0, size, max(size // SAMPLES, SAMPLE_BYTES)):
            file.seek(start)
            found.update(file.read(SAMPLE_BYTES))
    return found.hexdigest()


def model_identity(name: str) -> object:
    """A hub model is known by its name; a folder also by its files, which can be replaced."""
    if not Path(name).is_dir():
        return name
    stats = {file.name: file.stat() for file in Path(name).iterdir() if file.is_file()}
    return {file: [stat.st_size, stat.st_mtime_ns] for file, stat in stats.items()}


def cached_snapshot(name: str, revision: str | None) -> Path | None:
    """The folder of a hub model that has been downloaded here."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # not a hub name
        if isinstance(path := try_to_load_from_cache(name, "config.json", revision=revision), str):
            return Path(path).parent
    return None


def cached_revision(name: str, revision: str | None) -> str | None:
    """The commit of a downloaded hub model, for the record."""
    snapshot = cached_snapshot(name, revision)
    return snapshot.name if snapshot else revision


def check_format(path: Path, found: object, newest: int) -> None:
    if found not in range(1, newest + 1):
        raise UserError(
            f"{path} has format version {found}, and this prc-emo reads up to version {newest}. "
            "Upgrade prc-emo."
        )
