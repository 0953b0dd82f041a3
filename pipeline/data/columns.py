"""Tell which column holds what."""

import re
from collections.abc import Sequence
from functools import lru_cache
from string import digits

from ..core.errors import UserError, did_you_mean
from .settings import Columns
from .table import Table
from .text import clean_label

ABSENT = "none"
WHOLE_FILE = "file"  # in place of a dialogue column: the file is one dialogue
REQUIRED = ("text", "dialogue", "speaker")
# Where a file has several of a role's names, the earlier one wins.
USUAL_NAMES = {
    role: names.split()
    for role, names in {
        "dialogue": "dialogueid dialogid conversationid convid chatid threadid sessionid ticketid "
        "callid caseid sceneid dialogue dialog conversation chat thread session ticket",
        "turn": "turn turnid turnindex turnidx turnnumber turnno utteranceid utteranceidx "
        "utteranceindex messageindex messagenumber sequence seq position",
        "time": "timestamp timestampms datetime createdat sentat createtime starttime date time ts "
        "created sent",
        "speaker": "speaker speakername speakerid speakers role author sender from who "
        "participant character username user name authorname sendername fromname authorid senderid "
        "fromid userid",
        "text": "text utterance message content messagetext utterancetext sentence body msg "
        "transcript utterances value",
        "label": "emotion label emotionlabel emotions labels feeling mood sentiment",
        "split": "split",
        "group": "",
    }.items()
}


@lru_cache(4096)
def key(name: str) -> str:
    """Column names match whatever their case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", clean_label(name)) or name.strip()


def recognise(header: Sequence[str], columns: Columns) -> dict[str, int]:
    """The position of each role that the header has."""
    keys = [key(name) for name in header]
    named = {role: key(name) for role, name in columns if name}
    found = {}
    for role, usual in USUAL_NAMES.items():
        if role in named:
            wanted = [] if named[role] == ABSENT else [named[role]]
        else:
            taken = {name for other, name in named.items() if other != "group"}
            wanted = [name for name in usual if name not in taken]
            if role == "label" and holds_predictions(header):
                wanted = ["gold", *(name for name in wanted if name != "label")]
        if matches := [name for name in wanted if name in keys]:
            found[role] = keys.index(matches[0])
    return found


def holds_predictions(header: Sequence[str]) -> bool:
    """In what `predict` writes, `label` is a model's, and must not pass for a gold one."""
    in_sheet = "confidence" in header and any(name.startswith("p_") for name in header)
    in_rows = "gold" in header and any(name.startswith("probabilities") for name in header)
    return "label" in header and (in_sheet or in_rows)


def check_shape(table: Table, columns: Columns) -> None:
    """Refuse a row that holds several turns, as in turn1, turn2, turn3."""
    stems = (*USUAL_NAMES["text"], "turn", "utt")
    numbered = [n for n in table.header if key(n)[-1:].isdigit() and key(n).rstrip(digits) in stems]
    if numbered[1:] and not columns.text and "text" not in recognise(table.header, columns):
        raise UserError(
            f"{table.name} has a dialogue a row, with its turns in columns such as {numbered[0]}. "
            "Save it with a turn a row: dialogue_id, speaker, text and label."
        )


def require_columns(table: Table, columns: Columns) -> dict[str, int]:
    found = recognise(table.header, columns)
    names = [name.strip() for name in table.header if name.strip()]
    for role, name in columns:
        if role in found:
            column = table.header[found[role]]
            # In a prediction row our own fields come first, and then the input's.
            if list(map(key, names)).count(key(column)) > 1 and not holds_predictions(names):
                raise UserError(f'{table.name}: two columns are called "{column}". Rename one.')
        elif (role, name) == ("dialogue", WHOLE_FILE):
            continue
        elif name and (key(name) != ABSENT or role == "text"):
            raise UserError(
                f'{table.name}: data.columns.{role} is "{name}", but the columns are '
                f"{', '.join(names)}.{did_you_mean(name, names)}"
            )
    for role in REQUIRED:
        if role not in found and not getattr(columns, role):
            otherwise = "" if role == "text" else f" (or ={ABSENT} if there is none)"
            if role == "dialogue":
                otherwise = f" (or ={WHOLE_FILE} for one dialogue, or ={ABSENT} for one a row)"
            raise UserError(
                f"{table.name}: no {role} column among {', '.join(names)[:300]}. "
                f"Name it with data.columns.{role}=NAME{otherwise}."
            )
    return found


def extra_places(table: Table, names: Sequence[str], label: int | None) -> list[int]:
    """The position of each of data.extra_columns. A whole chat's field needs no prefix."""
    keys, places = list(map(key, table.header)), []
    for name in names:
        found = [keys.index(k) for k in (key(name), key(f"record.{name}")) if k in keys]
        if not found:
            raise UserError(
                f'{table.name} has no column "{name}", which data.extra_columns names.'
                + did_you_mean(name, table.header)
            )
        if found[0] == label:
            raise UserError(f'data.extra_columns: "{name}" is the label, which no prompt may show.')
        places.append(found[0])
    return places
