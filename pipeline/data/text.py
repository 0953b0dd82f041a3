"""From bytes to clean text, within stated limits."""

import gzip
import logging
import re
import unicodedata
import zipfile
import zlib
from functools import lru_cache
from pathlib import Path

import ftfy
from chardetng_py import detect

from ..core.errors import UserError

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 2**30
MAX_UTTERANCE_CHARACTERS = 100_000

MARKS = {
    mark: f"utf-{bits}"
    for bits in (32, 16)
    for mark in ("\ufeff".encode(f"utf-{bits}-{end}") for end in ("le", "be"))
}
# The detector uses the web's names, which for these mean the wider code pages that Windows saves.
CODECS = {"Shift_JIS": "cp932", "EUC-KR": "cp949", "GBK": "gb18030", "windows-874": "cp874"}
# Printable ASCII with a phone's punctuation has nothing to repair, and most text is that.
SOUND = re.compile("[ -~‘’“”–—…]*")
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
    """A byte-order mark tells the encoding, and Firefox's detector tells a legacy code page."""
    if not encoding:
        encoding = next((name for mark, name in MARKS.items() if data.startswith(mark)), "")
        if not encoding and not _is_mostly_utf8(data):
            guess = detect(data)
            encoding = CODECS.get(guess, guess)
            log.warning(
                "%s is not UTF-8 and was read as %s. If letters look wrong, set data.encoding.",
                name,
                encoding,
            )
    encoding = encoding or "utf-8"
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"{name}, line {line}: this is not text in {encoding}. Save the file as UTF-8."
        ) from error


def _is_mostly_utf8(data: bytes) -> bool:
    """A few stray bytes in UTF-8 are an error to point at, and no sign of another encoding."""
    text = data.decode(errors="surrogateescape")
    stray = len(text) - len(data.decode(errors="ignore"))
    return len(text) - len(text.encode("ascii", "ignore")) >= 2 * stray


def file_kind(path: Path) -> str:
    """The suffix that tells a file's format: ".csv" for chats.csv and for chats.csv.gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_text(path: Path, encoding: str | None = None) -> str:
    check_size(path, path.stat().st_size)
    if path.suffix.lower() != ".gz":
        return decode(path, path.read_bytes(), encoding)
    try:
        with gzip.open(path) as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path} is damaged, or not a .gz file.") from error
    check_size(f"{path}, unpacked,", len(data))
    return decode(path, data, encoding)


def lines(text: str) -> list[str]:
    """Only CR and LF end a line: U+2028 and its like may stand in an utterance."""
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def clean_text(text: str) -> str:
    return (text if SOUND.fullmatch(text) else ftfy.fix_text(text, REPAIRS)).strip()


@lru_cache(4096)
def clean_name(name: str) -> str:
    """A speaker or other short name: one spelling of each letter, and single spaces."""
    return " ".join(unicodedata.normalize("NFKC", clean_text(name)).split())


@lru_cache(4096)
def clean_label(label: str) -> str:
    """Typed labels differ in case, and sometimes end in a full stop."""
    return plain_number(clean_name(label).lower().removesuffix("."))


def plain_number(text: str) -> str:
    """pandas saves 1 as 1.0 in a column that has a gap."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text) if text.endswith("0") and "." in text else text
