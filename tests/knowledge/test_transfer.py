import json
from itertools import groupby
from pathlib import Path

from support import ChatServer, chats, json_lines


def test_knowledge_moves_to_another_machine(command, quick, monkeypatch, tmp_path):
    with (server := ChatServer()).running() as llm:
        command("knowledge", *quick, *llm)
        command("export-knowledge", *quick, *llm, "-o", "k.jsonl")
        sent = len(server.bodies)
        monkeypatch.setenv("PRC_EMO_CACHE", str(tmp_path / "elsewhere"))
        there = [*quick[1:], *llm, "output=there"]
        Path("bad.jsonl").write_text(Path("k.jsonl").read_text() + '{"key": "x"}\n')
        error = command("import-knowledge", "cpu", "bad.jsonl", *there, code=2).err
        assert f"bad.jsonl, line {sent + 1}" in error
        assert f"Imported {sent} new" in command("import-knowledge", "cpu", "k.jsonl", *there).out
        assert "Imported 0 new" in command("import-knowledge", "cpu", "k.jsonl", *there).out
        command("knowledge", "cpu", *there)
    assert len(server.bodies) == sent
    assert len({Path(run, "knowledge/test.jsonl").read_text() for run in ("run", "there")}) == 1


def write_authors_files():
    """With other ids and speaker names than the data's, and one failure of each kind."""
    for split, theirs in (("train", "train"), ("dev", "valid"), ("test", "test")):
        rows = [row for row in chats() if row["split"] == split]
        readings, profiles = {}, {}
        for number, (_, group) in enumerate(groupby(rows, lambda row: row["dialogue_id"])):
            turns = list(group)
            readings[number] = {
                "utterances": [f"SPEAKER_0: {turn['text']}" for turn in turns],
                "emotion_predictions": [
                    {"surface_emotion": f"shows {t['text']}", "implicit_emotion": "hides"}
                    for t in turns
                ],
            }
            texts = [f"about {turn['speaker']}" for turn in turns]
            profiles[number] = texts if number % 2 else [{"Response": text} for text in texts]
        if split == "train":
            readings[0]["emotion_predictions"][0]["surface_emotion"] = "No prediction"
            profiles[1] = ["unknown" if "Bob" in text else text for text in profiles[1]]
        for kind, content in (("ImplicitEmotion_V3", readings), ("spdescV6", profiles)):
            Path(f"meld.{theirs}_{kind}_Qwen3-14B.json").write_text(json.dumps(content))


def test_the_authors_files_are_imported_without_their_failures(command, quick):
    write_authors_files()
    use = ["knowledge.enabled=true", "knowledge.model=imported:Qwen3-14B"]
    assert "can only be imported" in command("knowledge", *quick, *use, code=2).err
    outcome = command("import-knowledge", "cpu", *Path().glob("meld.*.json"), *quick[1:])
    assert use[1] in outcome.out
    command("knowledge", *quick, *use)
    first, second, *_ = json_lines(Path("run/knowledge/train.jsonl"))
    assert "0" not in first["turns"]
    assert first["turns"]["1"]["interpretation"]["explicit"] == f"shows {chats()[1]['text']}"
    ann, bob = ({name: {"profile": {"profile": f"about {name}"}}} for name in ("Ann", "Bob"))
    assert (first["speakers"], second["speakers"]) == (ann | bob, ann)
