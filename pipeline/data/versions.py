"""Know a dialogue by its content: copies, beginnings and continuations are versions of one."""

from collections.abc import Sequence

from .dialogue import Dialogue, is_distinctive

# A stock opening can be a whole dialogue too, in a chat that was abandoned. It is told by how many
# ways others go on from it: more than so many for each of its turns.
WAYS_ON = 2


def roots(dialogues: Sequence[Dialogue]) -> list[str]:
    """For each dialogue, the wording of the shortest among them that it begins with."""
    wordings = [dialogue.wording for dialogue in dialogues]
    # Sorted by their lines, a dialogue's continuations come straight after it.
    ordered = sorted(tuple(words.split("\n")) for words in set(wordings))
    found: dict[str, str] = {}
    start = 0
    while start < len(ordered):
        root, stop = ordered[start], start + 1
        while stop < len(ordered) and ordered[stop][: len(root)] == root:
            stop += 1
        if len({lines[len(root)] for lines in ordered[start + 1 : stop]}) > WAYS_ON * len(root):
            stop = start + 1
        found |= dict.fromkeys(map("\n".join, ordered[start:stop]), "\n".join(root))
        start = stop
    return [found[words] for words in wordings]


def are_versions(dialogues: Sequence[Dialogue], others: Sequence[Dialogue]) -> list[bool]:
    """For each dialogue, whether it is a version of one of the others."""
    found = roots([*dialogues, *others])
    known = set(found[len(dialogues) :])
    return [root in known for root in found[: len(dialogues)]]


def are_learnt(dialogues: Sequence[Dialogue], train: Sequence[Dialogue]) -> list[bool]:
    """As `are_versions`, but a training dialogue as short as "Hi!" counts only whole."""
    wordings = {dialogue.wording for dialogue in train}
    long = [d for d in train if is_distinctive(d.wording.replace("\n", " "))]
    found = zip(dialogues, are_versions(dialogues, long), strict=True)
    return [is_version or dialogue.wording in wordings for dialogue, is_version in found]


def units(dialogues: Sequence[Dialogue]) -> list[str]:
    """For each dialogue, the name of what must stay in one split: its group, or its versions."""
    return [d.group or root for d, root in zip(dialogues, roots(dialogues), strict=True)]
