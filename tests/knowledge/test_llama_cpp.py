"""The knowledge stage against a real llama.cpp server."""

from pathlib import Path

from support import chats, json_lines, write_csv


def test_its_replies_are_not_taken_for_another_models(command, quick, llama_cpp):
    settings = [*quick, *llama_cpp, "data.limit=1", "knowledge.concurrency=1"]
    error = command("knowledge", *settings, code=2).err
    assert 'smol.gguf" under any name, and not "Qwen/Qwen3-14B-AWQ"' in error
    assert " 0 in the cache" in command("knowledge", *settings, "--dry-run").out


def test_it_holds_commonsense_to_phrases(command, quick, llama_cpp):
    settings = ["data.limit=1", "knowledge.model=smol.gguf", "knowledge.concurrency=2"]
    write_csv(Path("chats.csv"), [row | {"text": f"{row['split']}, at last!"} for row in chats()])
    command(
        "knowledge",
        "cosmic",
        *quick[1:2],
        "output=run",
        *llama_cpp,
        *settings,
        "data.labels=[joy,anger,neutral]",
    )
    [notes] = json_lines(Path("run/knowledge/test.jsonl"))
    phrases = notes["turns"]["0"]["commonsense"].values()
    assert len(phrases) == 5 and all(1 <= len(phrase.split()) <= 5 for phrase in phrases)


def test_it_writes_knowledge_even_for_a_dialogue_beyond_its_context(
    command, quick, llama_cpp, tmp_path
):
    turn = {**chats()[0], "dialogue_id": "long", "text": "We talked about it for a while. " * 8}
    write_csv(tmp_path / "chats.csv", [turn, *[turn | {"label": ""}] * 8, *chats()])
    settings = ["data.limit=1", "knowledge.model=smol.gguf", "knowledge.max_failure_rate=0.2"]
    settings += ["knowledge.concurrency=2", "knowledge.sentences=1", "knowledge.max_tokens=100"]
    command("knowledge", *quick, *llama_cpp, *settings, "data.labels=[joy,anger,neutral]")
    [long], [notes] = (json_lines(Path(f"run/knowledge/{s}.jsonl")) for s in ("train", "dev"))
    texts = [
        *(known["profile"]["profile"] for known in long["speakers"].values()),
        *(known["interpretation"]["implicit"] for known in notes["turns"].values()),
    ]
    assert long["speakers"] and len(set(texts)) > 2 and all(len(text) > 15 for text in texts)
