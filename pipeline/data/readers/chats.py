"""Find the conversations in a JSON value of any shape, and unfold each into one record a turn."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ..columns import ABSENT, USUAL_NAMES, key
from ..settings import SourceSettings
from ..splits import split_named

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
WRAPPERS = ("data", "rows", "records", "results", "items", "examples")  # around a plain table
QUOTED = ("attachments", "embeds", "blocks", "files", "reactions")  # these hold no turns
LOOKED_AT = 100  # items of a list, to tell what it holds

Record = dict[str, Any]


@dataclass(frozen=True)
class Found:
    """A list of messages, with the keys and indices that lead to it and the objects around it."""

    messages: list[Any]
    path: tuple[str | int, ...] = ()
    context: Record = field(default_factory=dict)


class Chats:
    def __init__(self, settings: SourceSettings) -> None:
        self.columns = settings.columns
        self.chosen = set(map(key, settings.messages.split("."))) if settings.messages else set()
        named = (*filter(None, dict(self.columns).values()), *settings.extra_columns)
        self.dotted = [name for name in named if "." in name]
        self.timed: bool | None = None  # whether times order the messages, going by the first chat

    def conversations(self, record: Any, number: int | str) -> Iterator[tuple[str, list[Record]]]:
        """Each conversation's place in the record, and its turns. A plain row has the place ""."""
        if isinstance(record, dict) and not {list, dict} & set(map(type, record.values())):
            yield "", [record]
            return
        found = self.find(record) or self._empty_chat(record)
        if not found and not isinstance(record, dict):
            raise ValueError(f"expected an object, found {str(record)[:60]}")
        if not found:
            yield "", [self._with_dotted(record)]
        for chat in found:
            keys = [part for part in chat.path if not self._names_list(part)]
            # A chat with no id is known by its record's number and, among several, by its key.
            name = "-".join(map(str, [number] * bool(number) + keys * bool(found[1:]))) or "1"
            yield (
                "".join(f"{part}, " for part in keys if found[1:]) + "message",
                self._turns(chat, name),
            )

    def find(self, node: Any, name: str = "messages") -> list[Found]:
        """`name` is the key under which the node stands."""
        if isinstance(node, list):
            return self._find_in_list(node, name)
        if not isinstance(node, dict):
            return []
        if turns := self._side_by_side(node):
            used = turns[0].keys() | {
                f for f, v in node.items() if key(f) in TURN_LISTS and isinstance(v, list)
            }
            rest = {
                f: v
                for f, v in node.items()
                if f not in used and not (isinstance(v, list) and self._is(f, "text"))
            }
            return [Found(turns, (), rest)]
        is_turn = self._is_message(node)  # whose `items` or `data` wrap no table
        found = {
            f: chats
            for f, value in node.items()
            if isinstance(value, list | dict)
            and key(f) not in QUOTED
            and (chats := self.find(value, "" if is_turn and key(f) in WRAPPERS else f))
        }
        if len(found) > 1:
            found = self._choose(node, found)
        rest = {f: value for f, value in node.items() if f not in found}
        if len(found) == 1 and len(only := next(iter(found.values()))) == 1:
            only[0] = replace(
                only[0], messages=self._opening(rest, only[0].messages) + only[0].messages
            )
        # An id here is that of one conversation, and not of each of several below.
        shared = rest if sum(map(len, found.values())) == 1 else {}
        return [
            Found(chat.messages, (f, *chat.path), shared | chat.context)
            for f, chats in found.items()
            for chat in chats
        ]

    def _empty_chat(self, record: Any) -> list[Found]:
        """A chat with no messages is one blank row, so that its own fields are not lost."""
        if not isinstance(record, dict) or self._has(record, "text"):
            return []
        return [
            Found([{}], (name,), {f: v for f, v in record.items() if f != name})
            for name, value in record.items()
            if value == [] and key(name) in (*TURN_LISTS, *self.chosen)
        ][:1]

    def _find_in_list(self, items: list[Any], name: str) -> list[Found]:
        below = [self.find(item, "") for item in items]
        if not any(below):
            return [Found(items)] if self._holds_messages(items, name) else []
        # Beside posts that have replies, a post with none is a conversation too.
        below = [
            b or [Found([item])] * self._is_message(item)
            for item, b in zip(items, below, strict=True)
        ]
        chats = [replace(c, path=(n, *c.path)) for n, some in enumerate(below, 1) for c in some]
        if key(name) in ("messages", "turns") and any(map(self._is_message, items)):
            return [Found([message for chat in chats for message in chat.messages])]  # threads
        return chats

    def _choose(self, node: Record, found: dict[str, list[Found]]) -> dict[str, list[Found]]:
        """Of several fields with messages: the named one, or all if the fields are ids."""
        for wanted in (self.chosen, TURN_LISTS):
            for f in found:
                if key(f) in wanted:
                    return {f: found[f]}
        if all(f in found or not value for f, value in node.items()):
            return found
        raise ValueError(
            f"{', '.join(list(found)[:9])} all hold messages. Choose with data.messages=NAME."
        )

    def _names_list(self, part: str | int) -> bool:
        return isinstance(part, str) and key(part) in (*TURN_LISTS, *WRAPPERS, *self.chosen)

    def _is(self, name: str, role: str) -> bool:
        named = getattr(self.columns, role)
        if named:
            return key(name) in (key(named), key(named.partition(".")[0]))
        return key(name) in USUAL_NAMES[role]

    def _has(self, item: Any, role: str) -> bool:
        return isinstance(item, dict) and any(self._is(name, role) for name in item)

    def _is_message(self, item: Any) -> bool:
        return self._has(item, "text") and (
            self._has(item, "speaker") or self._has(item, "label") or self._has(item, "dialogue")
        )

    def _holds_messages(self, items: list[Any], name: str) -> bool:
        if name and self._names_list(name) and items:
            return all(isinstance(item, dict) or _is_pair(item) for item in items)
        return any(map(self._is_message, items[:LOOKED_AT]))

    def _opening(self, around: Record, messages: list[Any]) -> list[Record]:
        """A ticket or a post holds its first message outside the list of replies."""
        for item in (around, *around.values()):
            if (
                self._has(item, "text")
                and self._has(item, "speaker")
                and self._has(messages[0], "speaker")
            ):
                text = next(value for name, value in item.items() if self._is(name, "text"))
                said = (
                    v
                    for m in messages
                    if isinstance(m, dict)
                    for n, v in m.items()
                    if self._is(n, "text")
                )
                same = item.keys() & {
                    n for n in messages[0] if self._is(n, "text") or self._is(n, "speaker")
                }
                if text and len(same) > 1 and text not in said:
                    return [item]
        return []

    def _side_by_side(self, node: Record) -> list[Record]:
        """The turns of a chat that has a list of texts, and perhaps of speakers and of labels."""
        lists = {f: value for f, value in node.items() if isinstance(value, list)}
        is_turn = any(self._is(f, "speaker") and f not in lists for f in node)
        texts = [f for f in lists if key(f) in TURN_LISTS]
        texts += [
            f for f in lists if (self._is(f, "text") or key(f) == "sentences") and not is_turn
        ]
        main = next(
            (
                f
                for f in texts
                if any(isinstance(text, str) for text in lists[f][:1] + lists[f][-1:])
                and dict not in map(type, lists[f])
            ),
            None,
        )
        if main is None:
            return []
        turns = self._with_lists([{self.columns.text or "text": t} for t in lists[main]], node)
        if self._has(turns[0], "speaker"):
            return turns
        return [{"name": "AB"[index % 2]} | turn for index, turn in enumerate(turns)]

    def _with_lists(self, turns: list[Record], chat: Record) -> list[Record]:
        for name, values in chat.items():
            if isinstance(values, list) and any(
                self._is(name, role) for role in ("label", "speaker", "time")
            ):
                if len(values) != len(turns):
                    raise ValueError(f'{len(turns)} turns, but {len(values)} values in "{name}".')
                turns = [turn | {name: value} for turn, value in zip(turns, values, strict=True)]
        return turns

    def _with_dotted(self, record: Record) -> Record:
        """With a field for each path, such as author.name, that the settings name."""
        for name in self.dotted:
            value: Any = record
            for part in name.split("."):
                value = value.get(part) if isinstance(value, dict) else None
            if value is not None:
                record = record | {name: value}
        return record

    def _turns(self, chat: Found, name: str) -> list[Record]:
        turns = [self._with_dotted(_as_record(item)) for item in chat.messages]
        context = self._with_dotted(chat.context)
        if not any(self._has(turn, "label") for turn in turns[:LOOKED_AT]):
            turns = self._with_lists(
                turns, {f: v for f, v in context.items() if self._is(f, "label")}
            )
        scalars = {f: v for f, v in context.items() if not isinstance(v, list | dict | None)}
        shared = {f: v for f, v in scalars.items() if self._is(f, "split") or self._is(f, "group")}
        if split := next((p for p in chat.path if isinstance(p, str) and split_named(p)), None):
            shared["split"] = split
        wanted = (
            [key(self.columns.dialogue)]
            if self.columns.dialogue
            else [*USUAL_NAMES["dialogue"], "id"]
        )
        ids = [f for known in wanted for f in scalars if key(f) == known][:1]
        is_table = len(chat.path) == 1 and key(str(chat.path[0])) in WRAPPERS and name == "1"
        if ids or not (is_table or self._has(turns[-1], "dialogue")):
            shared[self.columns.dialogue or "dialogue_id"] = scalars[ids[0]] if ids else name
            if self.timed is None and turns[-1]:
                self.timed = self._has(turns[-1], "time") and self.columns.time != ABSENT
            if not self.timed and turns[-1]:
                turns = [{"position": index} | turn for index, turn in enumerate(turns)]
        # The chat's other fields go along, under names that no turn's field has or could have.
        others = {
            f"{PREFIX}{f}": v
            for f, v in context.items()
            if f not in {*shared, *ids} and not (isinstance(v, list) and f in turns[0])
        }
        return [shared | others | turn for turn in turns]


def _is_pair(item: Any) -> bool:
    return isinstance(item, list) and len(item) == 2 and all(isinstance(x, str) for x in item)


def _as_record(item: Any) -> Record:
    if _is_pair(item):
        return {"speaker": item[0], "text": item[1]}
    if not isinstance(item, dict):
        raise ValueError(f"expected a message, found {str(item)[:60]}")
    # Help desks keep a message's body as HTML paragraphs.
    if isinstance(body := item.get("body"), str) and re.fullmatch(r"(?s)<p[ >].*</p>\s*", body):
        return item | {
            "body": html.unescape(re.sub(r"<[^<>]*>", "", re.sub(r"</p>|<br ?/?>", "\n", body)))
        }
    return item


def is_list_of(value: object, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, kind) for v in value)
