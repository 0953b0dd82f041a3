"""EmoryNLP: the benchmark's JSON, and the CSV subset in the MELD repository."""

import re
from collections.abc import Iterator
from typing import Any

from ...core.errors import UserError
from ..columns import key
from ..table import Row, Table, cell_text

CSV_COLUMNS = ("season", "episode", "sceneid", "utteranceid", "speaker", "utterance", "emotion")


def from_json(name: object, document: Any) -> Table:
    scenes = (scene for episode in document["episodes"] for scene in episode["scenes"])
    turns = [
        (scene["scene_id"], index, " and ".join(u["speakers"]), u["transcript"], u.get("emotion"))
        for scene in scenes
        for index, u in enumerate(scene["utterances"])
    ]
    return Table.of_turns(name, enumerate(turns, 1), "utterance")


def is_csv(table: Table) -> bool:
    return set(CSV_COLUMNS) <= set(map(key, table.header))


def from_csv(table: Table) -> Table:
    """A dialogue is a season, an episode and a scene, and a speaker cell is a Python list."""
    places = [[key(name) for name in table.header].index(column) for column in CSV_COLUMNS]

    def rows() -> Iterator[Row]:
        for number, cells in table.rows:
            values = [cell_text(cells[place]) if place < len(cells) else "" for place in places]
            if not "".join(values).strip():
                continue
            *numbers, turn, speakers, text, label = map(str.strip, values)
            names = [a or b for a, b in re.findall(r"""'([^']*)'|"([^"]*)\"""", speakers)]
            try:
                dialogue = "s{:02}_e{:02}_c{:02}".format(*(int(float(n)) for n in numbers))
            except (ValueError, OverflowError) as error:
                raise UserError(
                    f"{table.name}, row {number}: Season, Episode and Scene_ID must be numbers."
                ) from error
            yield number, (dialogue, turn, " and ".join(names) or speakers, text, label)

    return Table.of_turns(table.name, rows(), table.unit)
