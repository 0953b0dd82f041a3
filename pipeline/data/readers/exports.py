"""An export with a folder for each conversation, as Slack's and Messenger's have."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..settings import SourceSettings
from ..table import Table
from ..text import read_text
from .chats import is_list_of
from .records import json_records, parse_json, table_of, unfolded


def read_tree(root: Path, files: Sequence[Path], settings: SourceSettings) -> Table:
    """One table of all the files. Those at the top, such as users.json, may name the speakers."""
    documents = ((path, parse_json(path, read_text(path, settings.encoding))) for path in files)
    names: dict[str, str] = {}

    def turns() -> Iterator[tuple[str, Any]]:
        for path, document in documents:
            if path.parent == root:
                for user in document if path.stem == "users" and is_list_of(document, dict) else ():
                    names[str(user.get("id"))] = str(user.get("real_name") or user.get("name"))
                continue
            place, folder = (
                path.relative_to(root).as_posix(),
                path.parent.relative_to(root).as_posix(),
            )
            for number, turn in unfolded(str(path), json_records(document), "record", settings):
                if turn and not re.search("_(join|leave)$", str(turn.get("subtype"))):
                    turn.pop("position", None)
                    named = {field: _named(value, names) for field, value in turn.items()}
                    yield f"{place}, record {number}", named | {"dialogue_id": folder}

    # Each turn is flat by now, and is not searched for chats again.
    return table_of(str(root), turns(), "file", settings.columns)


def _named(value: Any, names: dict[str, str]) -> Any:
    """A user's id as that user's name, alone or in a mention such as <@U01>."""
    if not isinstance(value, str):
        return value
    mention = re.sub(r"<@(\w+)>", lambda m: f"@{names[m[1]]}" if m[1] in names else m[0], value)
    return names.get(value, mention) if not value.isdigit() else value
