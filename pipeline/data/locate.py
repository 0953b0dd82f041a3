"""Find the files of a dataset, and the split that each one holds."""

import re
from collections import defaultdict
from pathlib import Path

from ..core.errors import UserError
from ..core.storage import is_run
from .dialogue import SPLITS
from .download import download
from .readers.workbooks import WORKBOOKS
from .settings import SourceSettings
from .splits import split_named
from .text import file_kind

HUB = "hf://"
SUFFIXES = (
    ".csv",
    ".tsv",
    ".txt",
    *WORKBOOKS,
    ".json",
    ".jsonl",
    ".ndjson",
    ".parquet",
    ".vtt",
    ".srt",
)
SEARCH_DEPTH = 3

# A benchmark's file names, in order of preference. The group is the split.
LAYOUTS = [
    ("meld", r"(train|dev|test)_sent_emo\.csv"),
    ("meld", r"meld\.(train|valid|test)\.json"),
    ("emorynlp", r"emotion-detection-(trn|dev|tst)\.json"),
    ("emorynlp", r"emorynlp_(train|dev|test)_final\.csv"),
    ("dailydialog", r"dialogues_(train|validation|test)\.txt"),
    ("dailydialog", r"(train|validation|test)\.zip"),
    ("iemocap", r"iemocap\.(train|valid|test)\.json"),
]

Files = dict[Path, str | None]


def locate(settings: SourceSettings, setting: str = "data.path") -> Files:
    """Each file with its split, or None where the file does not belong to one."""
    if settings.path:
        path = Path(settings.path)
    elif settings.dataset:
        path = download(settings.dataset, setting)
    else:
        raise UserError(f"Set {setting} to a file or folder of dialogues.")
    if path.is_file():
        return {path: None}
    if not path.exists():
        raise UserError(
            f"{path}: no such file or folder. (A Hugging Face dataset is written {HUB}owner/name.)"
        )
    found = _benchmarks(path)
    if settings.dataset in found:
        return found[settings.dataset]
    # A benchmark's recipe may be run on the user's own data, but a bank source is what it says.
    own = _own_files(path) if not settings.dataset or setting == "data.path" else {}
    if own and not any(files.keys() & own.keys() for files in found.values()):
        return own
    if len(found) == 1 and not settings.dataset:
        return found.popitem()[1]
    if found:
        advice = f"not {settings.dataset}" if settings.dataset else "so choose with data.dataset"
        raise UserError(f"{path} holds {' and '.join(found)}, {advice}.")
    if not settings.dataset and (exports := _exports(path)):
        return dict.fromkeys(exports)
    raise UserError(
        f"{path} holds neither {settings.dataset or 'a known benchmark'} nor files of dialogues."
    )


def _exports(folder: Path) -> list[Path]:
    """The folder's own files or, if its subfolders hold an export in JSON, that tree."""
    paths = [
        p for p in files_below(folder) if not p.name.lower().startswith(("~", "readme", "license"))
    ]
    own = [path for path in paths if path.parent == folder and file_kind(path) in SUFFIXES]
    tree = [
        path for path in paths if file_kind(path) == ".json" and not any(map(is_run, path.parents))
    ]
    if set(map(file_kind, own)) <= {".json"} and set(tree) - set(own):
        return tree
    return own


def files_below(folder: Path) -> list[Path]:
    """Visible files, nearest first."""
    levels = (sorted(folder.glob("[!.]*/" * depth + "[!.]*")) for depth in range(SEARCH_DEPTH + 1))
    return [path for level in levels for path in level if path.is_file()]


def _benchmarks(folder: Path) -> dict[str, Files]:
    paths = files_below(folder)
    candidates: dict[str, list[Files]] = defaultdict(list)
    for dataset, pattern in LAYOUTS:
        nearest: dict[str | None, Path] = {}
        for path in paths:
            if match := re.fullmatch(pattern, path.name):
                nearest.setdefault(split_named(match[1]), path)
        if nearest:
            candidates[dataset].append({nearest[s]: s for s in SPLITS if s in nearest})
    best = {dataset: max(layouts, key=len) for dataset, layouts in candidates.items()}
    if raw := _raw_iemocap(folder):
        best["iemocap"] = raw
    return best


def _raw_iemocap(folder: Path) -> Files:
    """Session 5 is the test set. There is no official dev set: every tenth other dialogue is."""
    pattern = "Session[1-5]/dialog/transcriptions/Ses*.txt"
    paths = sorted(folder.glob(pattern)) or sorted(folder.glob(f"*/{pattern}"))
    return {
        path: "test" if path.parts[-4] == "Session5" else "dev" if index % 10 == 9 else "train"
        for index, path in enumerate(paths)
    }


def _own_files(folder: Path) -> Files:
    """Files such as train.csv or chats_validation.jsonl."""
    files: Files = {}
    for path in sorted(folder.glob("[!.~]*")):
        splits = set(map(split_named, re.findall("[a-zA-Z]+", path.stem))) - {None}
        if len(splits) == 1 and file_kind(path) in SUFFIXES:
            files[path] = splits.pop()
    return files
