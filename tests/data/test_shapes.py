"""Random dialogues, written in each shape that is read, come back whole."""

import csv
import gzip
import io
import json
import re
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

import ftfy
import openpyxl
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prc_emo.core.errors import UserError
from prc_emo.data.dialogue import wording
from prc_emo.data.settings import SourceSettings
from prc_emo.data.source import read_dialogues
from prc_emo.data.text import REPAIRS, clean_text
from prc_emo.inference.messages import Chat

WORDS = st.sampled_from(
    ["fine", "No,", "très", "你好", '"so"', "link: x", ":)", "10:30", "😀", "a;b"]
)
TURN = st.tuples(st.sampled_from(["Ines Vale", "Omar", "李明"]), st.lists(WORDS, max_size=4))
TALKS = st.lists(st.lists(TURN, min_size=2, max_size=5), min_size=1, max_size=3).map(
    lambda talks: [
        [(who, " ".join([f"line {d}{t}", *words])) for t, (who, words) in enumerate(talk)]
        for d, talk in enumerate(talks)
    ]
)
HEADER = ["dialogue_id", "speaker", "text"]


def read(name, content=None, **given):
    if content is not None:
        text = content if isinstance(content, str) else json.dumps(content)
        Path(name).write_text(text, encoding="utf-8")
    found = read_dialogues(SourceSettings(path=name, **given))
    return [[(turn.speaker, turn.text) for turn in d.turns] for d in found]


def when(turn):
    """It passes midnight, and the end of a month."""
    return datetime(2024, 3, 31, 23, 58) + timedelta(minutes=turn)


def rows(talks):
    return [[f"c{d}", who, text] for d, talk in enumerate(talks) for who, text in talk]


def table(lines):
    buffer = io.StringIO()
    csv.writer(buffer).writerows(lines)
    return buffer.getvalue()


def messages(talk):
    return [{"speaker": who, "text": text} for who, text in talk]


def intercom(number, talk):
    first, *rest = (
        {"body": f"<p>{text}</p>", "author": {"type": "user", "name": who}} for who, text in talk
    )
    parts = [part | {"created_at": 1_700_000_000 + n} for n, part in enumerate(rest)]
    return {"id": number, "source": first, "conversation_parts": {"conversation_parts": parts}}


def frame(orient):
    return lambda talks: pandas.DataFrame(rows(talks), columns=HEADER).to_json(orient=orient)


DOCUMENTS = {
    **{orient: frame(orient) for orient in ("columns", "index", "records", "split", "table")},
    "lists": lambda talks: pandas.DataFrame(rows(talks), columns=HEADER).to_dict("list"),
    "keyed": lambda talks: {f"k{n}": messages(talk) for n, talk in enumerate(talks)},
    "keyed chats": lambda talks: {n: {"log": messages(talk)} for n, talk in enumerate(talks)},
    "pairs": lambda talks: [{"turns": talk} for talk in talks],
    "side by side": lambda talks: [
        {"speakers": [w for w, _ in talk], "utterances": [t for _, t in talk]} for talk in talks
    ],
    "telegram": lambda talks: {
        "about": "An export",
        "chats": {
            "list": [
                {
                    "id": n,
                    "messages": [
                        {"from": w, "text": [t[:3], {"type": "bold", "text": t[3:]}]}
                        for w, t in talk
                    ],
                }
                for n, talk in enumerate(talks)
            ]
        },
    },
    "zendesk": lambda talks: {
        "count": 3,
        "tickets": [
            {"id": n, "subject": "Help", "comments": [{"author_id": w, "body": t} for w, t in talk]}
            for n, talk in enumerate(talks)
        ],
    },
    "intercom": lambda talks: {"conversations": [intercom(*x) for x in enumerate(talks)]},
    "messenger": lambda talks: [
        {
            "messages": [
                {"sender_name": w, "timestamp_ms": 1.7e12 + n, "content": t}
                for n, (w, t) in enumerate(talk)
            ][::-1]
        }
        for talk in talks
    ],
}
TRANSCRIPTS = {
    "plain": lambda n, who, text: f"{who}: {text}",
    "android": lambda n, who, text: f"{when(n):%m/%d/%y, %I:%M\u202f%p} - {who}: {text}",
    "android, german": lambda n, who, text: f"{when(n):%d.%m.%y, %H:%M} - {who}: {text}",
    "android, finnish": lambda n, who, text: f"{when(n):%d.%m.%Y klo %H.%M} - {who}: {text}",
    "android, korean": lambda n, who, text: (
        f"{when(n):%Y. %m. %d.} 오후 {when(n):%I:%M} - {who}: {text}"
    ),
    "iphone": lambda n, who, text: f"\u200e[{when(n):%d/%m/%Y, %H:%M:%S}] {who}: {text}",
    "zoom": lambda n, who, text: f"{when(n):%H:%M:%S} From {who} to Everyone:\n\t{text}",
    "zoom's captions": lambda n, who, text: f"[{who}] {when(n):%H:%M:%S}\n{text}\n",
    "name first": lambda n, who, text: f"{who} ({when(n):%H:%M}): {text}",
}
TIMES = [
    "%m/%d/%Y %I:%M %p",
    "%d/%m/%y %H:%M:%S",
    "%d.%m.%Y %H:%M",
    "%b %d, %Y at %H:%M",
    "%Y/%m/%d %H:%M",
]


@pytest.mark.parametrize("shape", DOCUMENTS)
@settings(max_examples=15)
@given(TALKS)
def test_json(shape, talks):
    assert read("f.json", DOCUMENTS[shape](talks)) == talks


@pytest.mark.parametrize("shape", TRANSCRIPTS)
@settings(max_examples=15)
@given(TALKS)
def test_transcripts(shape, talks):
    lines = [TRANSCRIPTS[shape](n, *turn) for n, turn in enumerate(talks[0])]
    assert read("f.txt", "\n".join(lines)) == talks[:1]


@given(TALKS)
def test_captions_and_blocks(talks):
    cues = (f"00:0{n}.000 --> 00:09.000\n<v {w}>{t}</v>\n" for n, (w, t) in enumerate(talks[0]))
    assert read("f.vtt", "\n".join(["WEBVTT\n", *cues])) == talks[:1]
    assert read("f.txt", "\n\n".join("\n".join(map(": ".join, t)) for t in talks)) == talks


@given(TALKS, st.sampled_from(TIMES), st.randoms())
def test_times_order_shuffled_rows(talks, spelling, chance):
    lines = [
        [f"c{d}", who, text, f"{when(n):{spelling}}"]
        for d, talk in enumerate(talks)
        for n, (who, text) in enumerate(talk)
    ]
    chance.shuffle(lines)
    assert sorted(read("f.csv", table([[*HEADER, "Sent at"], *lines]))) == sorted(talks)


@settings(max_examples=10)
@given(TALKS)
def test_tables(talks):
    import xlwt

    lines, book = [HEADER, *rows(talks)], xlwt.Workbook()
    sheet = book.add_sheet("chats")
    for row, cells in enumerate(lines):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    book.save("f.xls")
    pandas.DataFrame(lines[1:], columns=HEADER).to_excel("f.ods")
    Path("f.csv.gz").write_bytes(gzip.compress(table(lines).encode("utf-32")))
    assert read("f.xls") == read("f.ods") == read("f.csv.gz") == talks
    assert read("f.csv", table(lines + lines)) == talks
    assert read("f.csv", "\ufeff" + table(lines), encoding="utf-8-sig") == talks


def test_what_only_looks_like_a_speaker_goes_on_with_the_turn():
    extra = ["See you tonight :)", "Here is the link: http://a.example", "PS: at 10:30"]
    expected = [[("Ann", "\n".join(["Hi", *extra])), ("Bob", "Bye")]]
    assert read("f.txt", "\n".join(["Ann: Hi", *extra, "Bob: Bye"])) == expected
    timed = "[9:00] Ann: He wrote\nBob: no way\n[9:01] Bob: True"
    assert read("f.txt", timed) == [[("Ann", "He wrote\nBob: no way"), ("Bob", "True")]]


def test_what_is_ambiguous_is_refused_with_a_setting_that_works():
    dates = "dialogue_id,date,speaker,text\n1,3/4/2026,A,x\n1,4/3/2026,B,y"
    with pytest.raises(UserError, match=r"row 2: .*data\.day_first"):
        read("f.csv", dates)
    assert read("f.csv", day_first=True) == [read("f.csv", day_first=False)[0][::-1]]

    joined = [[n, who, f"{part} {n}"] for part in "ab" for n in (1, 2) for who in "AB"]
    with pytest.raises(UserError, match=r"row 6: .*ids_restart"):
        read("f.csv", table([HEADER, *joined]))
    assert len(read("f.csv", ids_restart=True)) == 4

    gap = [HEADER, [1, "A", "x"], [1, "B", "y"], ["", "A", "z"], [2, "B", "w"]]
    with pytest.raises(UserError, match="row 4: the dialogue is empty"):
        read("f.csv", table(gap))

    two = {
        "v": 1,
        "kept": messages([("A", "x")]),
        "lost": [{"by": {"nick": "B"}} | messages([("C", "y")])[0]],
    }
    with pytest.raises(UserError, match=r"data\.messages"):
        read("f.json", two)
    assert read("f.json", messages="lost", columns={"speaker": "by.nick"}) == [[("B", "y")]]
    with pytest.raises(UserError, match="record 1, message 2: expected text"):
        read("f.json", {"messages": messages([("A", "x"), ("B", {"odd": 1})])})


def test_interleaved_chats_and_a_clock_that_passes_midnight_stay_as_they_are():
    lines = [
        [1, "A", "ok", "23:58"],
        [2, "B", "hi", "23:58"],
        [1, "A", "ok", "23:59"],
        [1, "B", "no", "00:01"],
    ]
    expected = [[("A", "ok"), ("A", "ok"), ("B", "no")], [("B", "hi")]]
    assert read("f.csv", table([[*HEADER, "time"], *lines])) == expected


def test_a_stray_cell_in_any_workbook_is_refused_before_it_is_loaded():
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save("f.xlsx")
    pandas.DataFrame([["x"]]).to_excel("f.ods", startrow=3000, startcol=3000)
    for name in ("f.xlsx", "f.ods"):
        with pytest.raises(UserError, match="stray cell"):
            read(name)


@pytest.mark.parametrize("name", ["discord", "telegram", "openai-parts", "one-missing-speaker"])
def test_python_and_http_take_the_messages_that_files_hold(name):
    [path] = Path(__file__).with_name("cases").glob(f"{name}.*")
    record = json.loads(path.read_bytes())
    turns = Chat.model_validate(record[0] if isinstance(record, list) else record).dialogue(0).turns
    assert [(turn.speaker, turn.text) for turn in turns] == read(str(path))[0]


NAMES = st.sampled_from(
    [
        "messages",
        "text",
        "speaker",
        "label",
        "id",
        "author",
        "body",
        "data",
        "time",
        "columns",
        "0",
        "x",
    ]
)
VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=4) | st.just("3/4/26 1:00"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=4),
)
PIECES = [
    "Ann",
    ":",
    " ",
    "\n",
    "[",
    "]",
    "(",
    ")",
    "9:00",
    "3/1/24",
    ", ",
    " - ",
    "\t",
    "\u200e",
    "x",
]
PIECES += ["WEBVTT\n\n", "00:01.000 --> 00:02.000\n", "<v ", ">"]


@settings(max_examples=400)
@given(VALUES, st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_json_or_text_ends_in_rows_or_a_clear_error(value, text):
    for name, content in {"f.json": json.dumps(value), "f.txt": text, "f.vtt": text}.items():
        with suppress(UserError):
            assert all(said for talk in read(name, content) for turn in talk for said in turn)
    with suppress(ValueError):
        assert all(message.text for message in Chat.model_validate(value).turns)


def test_a_spreadsheets_day_numbers_are_times_and_an_array_may_be_called_jsonl():
    lines = [[*HEADER, "date"], [1, "A", "x", 46095.5], [1, "B", "y", 46095.25]]
    assert read("f.csv", table(lines)) == [[("B", "y"), ("A", "x")]]
    array = json.dumps([dict(zip(HEADER, line, strict=False)) for line in lines[1:]], indent=1)
    assert read("f.jsonl", array) == [[("A", "x"), ("B", "y")]]


def test_replies_and_other_lists_inside_messages_lose_no_turn():
    first, second, third, fourth = messages([("A", "w"), ("B", "x"), ("A", "y"), ("B", "z")])
    thread = [first | {"items": [{"sku": 1}]}, second | {"replies": [third]}, fourth]
    turns = [("A", "w"), ("B", "x"), ("A", "y"), ("B", "z")]
    assert read("f.json", {"messages": thread}) == [turns]
    assert read("f.json", {"posts": thread}) == [turns[:1], turns[1:3], turns[3:]]


def test_exports_of_overlapping_periods_count_each_turn_once():
    lines = [[1, "AB"[n % 2], f"turn {n}", f"2026-03-0{n + 1}"] for n in range(5)]
    header = [*HEADER, "date"]
    found = read("f.csv", table([header, *lines[:3], header, *lines[1:]]))
    assert found == [[(who, text) for _, who, text, _ in lines]]


@given(st.text("aZ7 ?_'.-\t‘’“”–—…é"))
def test_the_short_cuts_for_plain_text_change_nothing(text):
    assert clean_text(text) == ftfy.fix_text(text, REPAIRS).strip()
    words = re.findall(r"[^\W_]+", re.sub("['’]", "", text.casefold()))
    assert wording(text) == (" ".join(words) or text)
