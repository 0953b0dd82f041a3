import json
import shutil
from pathlib import Path

from prc_emo.knowledge.kinds import COMMONSENSE
from prc_emo.knowledge.settings import KnowledgeSettings
from support import ChatServer, completion, prompt_of

PHRASES = dict(zip(COMMONSENSE.fields, ["to ask", "waits", "calm", "None", "glad"], strict=True))


def test_it_stands_in_a_five_part_prompt_and_travels_with_an_answer_of_none(command, quick):
    def behave(body, _):
        return completion(json.dumps(PHRASES)) if "others_effect" in prompt_of(body) else None

    with ChatServer(behave).running() as llm:
        recipe = [*quick, *llm, "knowledge.commonsense=true", "data.limit=2", "retrieval.k=1"]
        shown = command("prompts", *recipe, "--show", 1).out
    parts = [
        "(About",
        "Underneath:",
        "to ask; waits; calm\nListeners: none; glad",
        "Similar",
        "Now",
    ]
    assert sorted(parts, key=shown.index) == parts
    command("export-knowledge", *recipe, "-o", "knowledge.jsonl")
    for folder in ("cache", "run"):
        shutil.rmtree(Path(folder))
    command("import-knowledge", *recipe, "knowledge.jsonl")
    assert command("prompts", *recipe, "--show", 1).out == shown


def test_a_kind_of_ones_own_may_have_its_name():
    own = {"commonsense": {"scope": "turn", "fields": ["cause"]}}
    assert KnowledgeSettings(kinds=own).wanted["commonsense"].fields == ("cause",)
