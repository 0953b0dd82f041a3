"""Servers that differ. Each stand-in does what that service is documented or reported to do."""

import json
from pathlib import Path

import pytest

from support import ChatServer, chats, completion, good_reply, prompt_of, refusal, write_csv

REQUESTS = len(chats()) + 2 * 24


def missing():
    return json.loads(Path("run/knowledge/summary.json").read_text())["missing"]


def to_send(command, *settings):
    return int(command("knowledge", *settings, "--dry-run").out.split(" to send")[0].split()[-1])


def with_fields(body, **fields):
    status, reply, headers = good_reply(body)
    return status, reply | fields, headers


def reasoning(body):
    """It thinks inside the token limit, and at length unless told otherwise."""
    spent = {"minimal": 300, "low": 900}.get(body.get("reasoning_effort"), 5000)
    if spent + 100 > body["max_completion_tokens"]:
        status, reply, headers = completion("", "length")
        usage = {"completion_tokens_details": {"reasoning_tokens": spent}}
        return status, reply | {"usage": usage}, headers


def openrouter(body, _):
    if body.get("reasoning_effort") == "none":
        return refusal(400, "Reasoning is mandatory for this endpoint and cannot be disabled.")
    return reasoning(body)


def gpt_5_mini(body, _):
    known = {"model", "messages", "max_completion_tokens", "response_format", "seed"}
    if unknown := body.keys() - known - {"reasoning_effort"}:
        return refusal(400, f"Unsupported parameter: '{min(unknown)}'.")
    if body.get("reasoning_effort") == "none":
        return refusal(400, "Unsupported value: 'reasoning_effort' does not support 'none'.")
    return reasoning(body) or with_fields(body, model="llm-2025-08-07")


def gpt_oss(body, _):
    if body.get("reasoning_effort") in ("none", "minimal"):
        return refusal(400, "Input should be 'low', 'medium' or 'high'")
    return reasoning(body)


def deepseek(body, _):
    if body.get("response_format", {}).get("type") == "json_schema":
        return refusal(400, "This response_format type is unavailable now")


def claude(body, _):
    if {"temperature", "top_p"} <= body.keys():
        return refusal(400, "`temperature` and `top_p` cannot both be specified for this model.")


@pytest.mark.parametrize(
    ("behave", "sent"),
    [
        (openrouter, {"reasoning_effort": "minimal", "temperature": 0.3}),
        (gpt_5_mini, {"reasoning_effort": "minimal", "temperature": None}),
        (gpt_oss, {"reasoning_effort": "low"}),
        (lambda body, _: reasoning(body), {"reasoning_effort": "minimal"}),
        (deepseek, {"response_format": {"type": "json_object"}, "max_tokens": 320}),
        (claude, {"temperature": 0.3, "top_p": None}),
    ],
)
def test_it_works_and_is_cached_for_that_server_alone(command, quick, behave, sent):
    with (server := ChatServer(behave)).running() as llm, ChatServer().running() as other:
        assert "as the server needs it" in command("knowledge", *quick, *llm).err
        assert missing() == 0 and len(server.bodies) < REQUESTS + 16 + 20
        assert {name: server.bodies[-1].get(name) for name in sent} == sent
        assert to_send(command, *quick, *llm) == 0
        assert to_send(command, *quick, *other) == REQUESTS
        assert f"{REQUESTS} of" in command("export-knowledge", *quick, *llm, "-o", "k.jsonl").out


def test_declared_fields_are_typed_sent_and_part_of_the_key(command, quick):
    extra = "knowledge.extra_body={top_p: null, top_k: 20, thinking: {type: disabled, log: false}}"
    with (server := ChatServer(claude)).running() as llm, ChatServer().running() as other:
        command("knowledge", *quick, *llm, extra)
        assert len(server.bodies) == REQUESTS and server.bodies[0]["top_k"] == 20
        assert server.bodies[0]["thinking"] == {"type": "disabled", "log": False}
        assert to_send(command, *quick, *other, extra) == 0
        assert to_send(command, *quick, *llm) == REQUESTS
        server.behave = lambda body, _: "top_k" in body and refusal(400, "No top_k here")
        assert (
            "No top_k here"
            in command("knowledge", *quick, *llm, "knowledge.extra_body.top_k=5", code=2).err
        )
    assert (
        "is for a server"
        in command("knowledge", *quick, *llm[:-1], extra, "knowledge.top_p=1", code=2).err
    )


@pytest.mark.parametrize("status", [400, 403])
def test_one_flagged_dialogue_is_one_failed_request(command, quick, tmp_path, status):
    def behave(body, _):
        if "Aaa" in prompt_of(body) and "Describe Ann" not in prompt_of(body):
            return refusal(status, 'llm requires moderation. Your input was flagged for "violence"')

    write_csv(tmp_path / "chats.csv", [{**chats()[0], "dialogue_id": "x", "text": "Aaa"}, *chats()])
    with ChatServer(behave).running() as llm:
        said = command("knowledge", *quick, *llm, "knowledge.concurrency=1").err
    assert missing() == 1 and "flagged for" in said and "as the server needs it" not in said


def test_a_key_that_is_forbidden_everything_stops_the_stage(command, quick):
    with (server := ChatServer(lambda *_: refusal(403, "No access"))).running() as llm:
        error = command("knowledge", *quick, *llm, "knowledge.concurrency=1", code=2).err
    assert "refuses the key" in error and "No access" in error and len(server.bodies) <= 5


@pytest.mark.parametrize(("context", "kept"), [(2000, 2000), (2000, 1000), (2950, 2950), (9999, 0)])
def test_a_prompt_that_the_server_cut_is_never_the_source_of_a_reply(
    command, quick, tmp_path, context, kept
):
    """The longest prompt has about 3,000 tokens. Ollama keeps its context's worth, or half."""

    def ollama(body, _):
        tokens = len(prompt_of(body)) // 3
        if tokens > context:
            status, reply, headers = completion(json.dumps({"profile": "from a headless prompt"}))
            return status, reply | {"usage": {"prompt_tokens": kept}}, headers
        return with_fields(body, usage={"prompt_tokens": tokens})

    long = [
        {**chats()[0], "dialogue_id": "x", "text": f"{n:03} " + "word " * 18} for n in range(90)
    ]
    write_csv(tmp_path / "chats.csv", long + chats())
    with (server := ChatServer(ollama)).running() as llm:
        said = command("knowledge", *quick, *llm, "data.limit=1").err
    assert missing() == 0 and "headless" not in Path("run/knowledge/train.jsonl").read_text()
    shortened = any("left out here" in prompt for prompt in server.prompts)
    assert shortened == ("cuts long prompts" in said) == bool(kept)


@pytest.mark.parametrize("echoes", [False, True])
def test_a_server_that_answers_to_any_name_must_have_the_model(command, quick, echoes):
    def behave(body, _):
        return with_fields(body, model=body["model"] if echoes else "small.gguf")

    pages = {"/v1/models": {"data": [{"id": "small.gguf"}]}} if echoes else {}
    with ChatServer(behave, pages).running() as llm:
        assert 'serves "small.gguf"' in command("knowledge", *quick, *llm, code=2).err
        assert to_send(command, *quick, *llm) == REQUESTS
        command("knowledge", *quick, *llm, "knowledge.model=small.gguf")


def test_a_servers_own_alias_is_taken_until_the_model_behind_it_changes(command, quick):
    def behave(body, _):
        if body["model"] != "llm":
            return refusal(400, "Model Not Exist")
        return with_fields(body, model="first" if len(server.bodies) <= 21 else "second")

    with (server := ChatServer(behave)).running() as llm:
        error = command("knowledge", *quick, *llm, "knowledge.concurrency=1", code=2).err
        assert '"second" in place of "first"' in error
        assert to_send(command, *quick, *llm) == REQUESTS - 20
