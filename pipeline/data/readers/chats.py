"""Records that hold a whole conversation: chat `messages`, or lists of texts and labels."""

from typing import Any

from ..columns import USUAL_NAMES, key
from ..settings import Columns

PREFIX = "record."
TURN_LISTS = (
    "messages",
    "turns",
    "utterances",
    "conversations",
    "conversation",
    "dialogue",
    "dialog",
)


class Chats:
    """Unfolds a record that holds a whole conversation into one record a turn."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self.texts = {key(columns.text)} if columns.text else set(USUAL_NAMES["text"])
        self.ids = [*USUAL_NAMES["dialogue"], "id"]

    def turns(self, record: Any, number: int) -> list[dict[str, Any]]:
        if is_list_of(record, dict):
            record = {"messages": record}
        if not isinstance(record, dict):
            raise ValueError(f"expected an object, found {str(record)[:60]}")
        if list not in map(type, record.values()):
            return [record]
        lists = {field: value for field, value in record.items() if isinstance(value, list)}
        main = next((f for f in lists if key(f) in TURN_LISTS), None) or next(
            (f for f in lists if key(f) in self.texts and is_list_of(lists[f], str)), None
        )
        if main is None:
            return [record]
        items = lists.pop(main)
        if is_list_of(items, str):
            # "name" is the weakest of a speaker's usual names, so a list of speakers wins over it.
            text = self.columns.text or "text"
            items = [{"name": "AB"[index % 2], text: item} for index, item in enumerate(items)]
        elif items and not is_list_of(items, dict):
            raise ValueError(f'"{main}" must be a list of messages.')
        beside = {}
        for field, values in lists.items():
            if self._is(field, "label") or self._is(field, "speaker"):
                if len(values) != len(items):
                    raise ValueError(f'{len(items)} turns, but {len(values)} values in "{field}".')
                beside[field] = values
        scalars = {key(field): value for field, value in record.items() if field not in lists}
        del scalars[key(main)]
        shared = {f: v for f, v in scalars.items() if self._is(f, "split") or self._is(f, "group")}
        ids = [key(self.columns.dialogue)] if self.columns.dialogue else self.ids
        known = [field for field in ids if scalars.get(field) is not None]
        shared[self.columns.dialogue or "dialogue_id"] = scalars[known[0]] if known else number
        # The chat's other fields go along, under names that no turn's field has or could have.
        used = {*shared, *known[:1], *map(key, beside), key(main)}
        shared |= {f"{PREFIX}{f}": v for f, v in record.items() if key(f) not in used}
        return [
            {"position": index}
            | shared
            | item
            | {field: values[index] for field, values in beside.items()}
            for index, item in enumerate(items)
        ] or [shared]

    def _is(self, field: str, role: str) -> bool:
        named = getattr(self.columns, role)
        return key(field) == key(named) if named else key(field) in USUAL_NAMES[role]


def is_list_of(value: object, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, kind) for v in value)
