"""From bytes to clean text, within stated limits."""

import logging
import math
import unicodedata
import zipfile
from functools import lru_cache
from pathlib import Path

import charset_normalizer
import ftfy

from ..errors import UserError

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 2**30
MAX_UTTERANCE_CHARACTERS = 100_000

# What editors and spreadsheets save. Left to choose among all codecs, the detector prefers
# DOS and Mac code pages for short files.
SAVED_AS = [
    *("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"),
    *("cp1252", "cp1251", "cp1253", "cp1255", "cp1256", "cp932", "gb18030", "cp949", "cp950"),
]
# Undo damage only. Quotes, entities and full-width letters are the writer's own.
REPAIRS = ftfy.TextFixerConfig(
    unescape_html=False,
    fix_latin_ligatures=False,
    fix_character_width=False,
    uncurl_quotes=False,
    explain=False,
)


def check_size(name: object, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UserError(
            f"{name} holds {size / 2**30:.1f} GiB, and the limit is "
            f"{MAX_FILE_BYTES / 2**30:.0f} GiB a file."
        )


def open_archive(path: Path) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise UserError(f"{path} is damaged, encrypted or not a {path.suffix} file.") from error
    check_size(f"{path}, unpacked,", sum(member.file_size for member in archive.infolist()))
    return archive


def decode(name: object, data: bytes, encoding: str | None = None) -> str:
    matches = charset_normalizer.from_bytes(
        data,
        cp_isolation=[encoding] if encoding else SAVED_AS,
        threshold=math.inf,  # chat text can look as messy as it likes
        preemptive_behaviour=False,
    )
    # They come best first, but bytes that are valid UTF-8 are so by no accident.
    match = min(matches, key=lambda m: "utf_8" not in m.could_be_from_charset, default=None)
    if match is None:
        raise UserError(
            f"{name} is not text in {encoding or 'a known encoding'}. Save it as UTF-8."
        )
    if not encoding and not match.encoding.startswith("utf"):
        log.warning(
            "%s is not UTF-8 and was read as %s. If letters look wrong, set data.encoding.",
            *(name, match.encoding),
        )
    return str(match)


def read_text(path: Path, encoding: str | None = None) -> str:
    check_size(path, path.stat().st_size)
    return decode(path, path.read_bytes(), encoding)


def lines(text: str) -> list[str]:
    """Only CR and LF end a line: U+2028 and its like may stand in an utterance."""
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def clean_text(text: str) -> str:
    # Printable ASCII has nothing to repair, and most of a large file is that.
    return (text if text.isascii() and text.isprintable() else ftfy.fix_text(text, REPAIRS)).strip()


@lru_cache(4096)
def clean_name(name: str) -> str:
    """A speaker or other short name: one spelling of each letter, and single spaces."""
    return " ".join(unicodedata.normalize("NFKC", clean_text(name)).split())


@lru_cache(4096)
def clean_label(label: str) -> str:
    """Typed labels differ in case, and sometimes end in a full stop."""
    return clean_name(label).lower().removesuffix(".")
