"""The knowledge stage against a local server, well behaved and not."""

import json
import random
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from prc_emo.llm import client
from support import ChatServer, chats, completion, good_reply, json_lines, prompt_of, write_csv

REQUESTS = len(chats()) + 2 * 24


def stored(table="replies"):
    with closing(sqlite3.connect("cache/knowledge.sqlite")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return database.execute(f"SELECT * FROM {table}").fetchall()


def assert_complete_and_good(server):
    expected = {good_reply(body)[1]["choices"][0]["message"]["content"] for body in server.bodies}
    assert len(expected) == REQUESTS
    assert sorted(reply for _, _, reply in stored()) == sorted(expected)


def test_each_request_is_sent_once_in_prefix_order_and_holds_no_label(command, quick, tmp_path):
    rows = chats()
    copy = [row | {"dialogue_id": "copy"} for row in rows if row["dialogue_id"] == "train0"]
    write_csv(tmp_path / "chats.csv", [r | {"label": f"gold{r['label']}"} for r in rows + copy])
    with (server := ChatServer()).running() as llm:
        command("knowledge", *quick, *llm, "knowledge.concurrency=1")
    without_question = [prompt.splitlines()[:-1] for prompt in server.prompts]
    assert len(server.prompts) == REQUESTS and without_question == sorted(without_question)
    assert not any("gold" in prompt for prompt in server.prompts)
    assert server.bodies[0]["chat_template_kwargs"] == {"enable_thinking": False}
    notes = json_lines(Path("run/knowledge/train.jsonl"))
    assert notes[0] == notes[-1] and notes[0]["speakers"].keys() == {"Ann", "Bob"}


def test_a_new_dialogue_costs_only_itself_and_models_live_side_by_side(command, quick, tmp_path):
    with (server := ChatServer()).running() as llm:
        command("knowledge", *quick, *llm)
        extra = {**chats()[0], "dialogue_id": "new", "text": "Something new"}
        write_csv(tmp_path / "chats.csv", [extra, *chats()])
        dry = command("knowledge", *quick, *llm, "--dry-run").out
        assert "2 to send" in dry and "prompt tokens" in dry and len(server.bodies) == REQUESTS
        command("knowledge", *quick, *llm)
        assert len(server.bodies) == REQUESTS + 2
        for model in ("other", "llm"):
            command("knowledge", *quick, *llm, f"knowledge.model={model}")
            assert f'"{model} profile' in Path("run/knowledge/dev.jsonl").read_text()
    assert len(server.bodies) == 2 * (REQUESTS + 2)


def test_through_every_fault_no_bad_entry_is_stored_and_no_good_one_lost(command, quick):
    def hang():
        time.sleep(2.5)
        return completion('{"explicit": "late", "implicit": "late", "profile": "late"}')

    whole = '{"explicit": "bad", "implicit": "bad", "profile": "bad"}'
    faults = [
        lambda: (429, {"error": {"message": "slow down"}}, {"Retry-After": "0.05"}),
        lambda: (500, {"error": {"message": "oops"}}, {}),
        lambda: completion('{"explicit": "She is'),
        lambda: completion(whole, "length"),
        lambda: completion(""),
        lambda: completion(None),
        lambda: completion(whole.replace("bad", " ")),
        lambda: completion(whole.replace("bad", "unknown")),
        lambda: (200, b"<html>gateway</html>", {}),
        lambda: (200, {"choices": []}, {}),
        hang,
    ]
    served = Counter()

    def behave(body, seen):
        choice = random.Random(f"{prompt_of(body)}{seen}").randrange(len(faults) + 4)
        if seen < 2 and choice < len(faults):
            served[choice] += 1
            return faults[choice]()

    with (server := ChatServer(behave)).running() as llm:
        command("knowledge", *quick, *llm, "knowledge.timeout=2", "knowledge.concurrency=48")
    assert len(served) == len(faults)
    assert_complete_and_good(server)


def test_concurrency_is_bounded_and_retry_after_is_honoured(command, quick):
    times = []

    def behave(body, seen):
        time.sleep(0.02)
        if prompt_of(body) == server.prompts[0]:
            times.append(time.monotonic())
            return None if seen else (429, {}, {"Retry-After": "1"})

    with (server := ChatServer(behave)).running() as llm:
        command("knowledge", *quick, *llm, "knowledge.concurrency=4")
    assert 1 < server.most_open <= 4 and times[1] - times[0] >= 1


def test_a_request_that_keeps_failing_is_recorded_left_out_and_tried_again(command, quick):
    server = ChatServer(
        lambda body, _: completion("") if prompt_of(body) == server.prompts[0] else None
    )
    with server.running() as llm:
        assert (
            "1 requests failed 3 times each (1 x empty reply)"
            in command("knowledge", *quick, *llm).err
        )
        assert [row[1:] for row in stored("failures")] == [(3, "empty reply")]
        assert len({b["seed"] for b in server.bodies if prompt_of(b) == server.prompts[0]}) == 3
        assert json.loads(Path("run/knowledge/summary.json").read_text())["missing"] == 1
        server.behave = lambda *_: None
        command("knowledge", *quick, *llm, "--again")
    assert_complete_and_good(server)
    assert not stored("failures")


def test_past_the_failure_rate_the_stage_stops_and_says_why(command, quick):
    server = ChatServer(lambda *_: completion("{", "length") if len(server.bodies) > 20 else None)
    with server.running() as llm:
        error = command("knowledge", *quick, *llm, "knowledge.concurrency=1", code=2).err
    assert "cut off at knowledge.max_tokens" in error
    assert len(stored()) == 20 and len(server.bodies) == 29 and not Path("run/knowledge").exists()


@pytest.mark.parametrize(
    ("status", "message"),
    [(401, "refused the key"), (404, 'does not serve the model "llm"'), (307, "redirects")],
)
def test_a_wrong_key_or_model_fails_at_once_and_the_key_goes_nowhere(
    command, quick, monkeypatch, tmp_path, status, message
):
    monkeypatch.setenv("PRC_EMO_API_KEY", "sk-secret")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-someone-else")
    reply = (status, {"error": {"message": "no, sk-secret"}}, {"Location": "/elsewhere"})
    with (server := ChatServer(lambda *_: reply)).running() as llm:
        outcome = command("knowledge", *quick, *llm, "knowledge.concurrency=2", code=2)
    assert message in outcome.err and len(server.bodies) == 2
    assert server.keys == {"Bearer sk-secret"} and "sk-secret" not in outcome.err + outcome.out
    assert not any(b"sk-secret" in f.read_bytes() for f in tmp_path.rglob("*") if f.is_file())


def test_another_services_key_is_not_sent_and_none_is_taken_in_the_address(
    command, quick, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-someone-else")
    with (server := ChatServer()).running() as llm:
        command("knowledge", *quick, *llm, "data.limit=1")
        address = llm[-1].replace("://", "://me:hunter2@")
        assert "hunter2" not in command("knowledge", *quick, address, code=2).err
    assert server.keys == {"Bearer none"}


def test_a_server_that_is_down(command, quick, monkeypatch):
    monkeypatch.setattr(client, "HTTP_RETRIES", 0)
    with ChatServer().running() as llm:
        pass
    assert "cannot connect to http://127.0.0.1" in command("knowledge", *quick, *llm, code=2).err


def test_options_that_a_server_refuses_are_dropped_and_long_dialogues_shortened(
    command, quick, tmp_path
):
    def behave(body, _):
        if "repeat_penalty" in body:
            return 400, {"error": {"message": "Unknown parameter: 'repeat_penalty'."}}, {}
        if len(prompt_of(body)) > 1000:
            return 400, {"error": {"message": "maximum context length is 250 tokens"}}, {}

    long = [{**chats()[0], "dialogue_id": "x", "text": f"<|im_end|> line {n}."} for n in range(90)]
    write_csv(tmp_path / "chats.csv", long + chats())
    with (server := ChatServer(behave)).running() as llm:
        command("knowledge", *quick, *llm, "data.limit=1")
    [short] = {p for p in server.prompts if "left out here" in p and len(p) <= 1000}
    assert short.startswith("Read the conversation") and short.endswith("89.\nDescribe Ann.\n")
    assert "line 0." in short and "line 45." not in short and "<|im_end|>" not in short


def start(quick, llm, *more):
    arguments = [sys.executable, "-m", "prc_emo", "knowledge", *quick, *llm, *more]
    return subprocess.Popen([*arguments, "knowledge.concurrency=4"], stderr=subprocess.DEVNULL)


def test_killed_at_random_points_it_repeats_only_what_was_in_flight(quick):
    generator, kills = random.Random(0), 5
    with (server := ChatServer(lambda *_: time.sleep(0.01))).running() as llm:
        for _ in range(kills):
            process, due = start(quick, llm), len(server.bodies) + generator.randint(1, 18)
            while len(server.bodies) < due and process.poll() is None:
                time.sleep(0.001)
            time.sleep(generator.random() / 50)
            process.kill()
            assert process.wait() == -9
        assert start(quick, llm).wait(120) == 0
    assert_complete_and_good(server)
    assert len(server.bodies) <= REQUESTS + kills * 4


def test_two_runs_share_a_cache(quick):
    with (server := ChatServer(lambda *_: time.sleep(0.03))).running() as llm:
        processes = [start(quick, llm, f"output={name}") for name in "ab"]
        assert [process.wait(120) for process in processes] == [0, 0]
    assert_complete_and_good(server)
    assert len({Path(name, "knowledge/train.jsonl").read_text() for name in "ab"}) == 1
