"""The HTTP routes."""

import asyncio
import logging
import re
from base64 import b64encode
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPBearer
from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

from ..core.errors import UserError
from ..data.dialogue import Passage, is_among
from ..data.emotions import colours
from ..inference.messages import Chat, Recognition, describe_faults
from ..metrics.documents import document
from .batcher import Batcher, QueueFull
from .middleware import AdmissionMiddleware
from .reading import read_upload

log = logging.getLogger(__name__)

MAX_TURNS = 1000
EXAMPLE = [{"speaker": "Ann", "text": "I got the job!"}, {"speaker": "Bob", "text": "No way!"}]


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dialogues: list[Chat] = Field(
        max_length=MAX_TURNS, fail_fast=True, examples=[[{"turns": EXAMPLE}]]
    )
    explain: bool = Field(default=False, description="Add the knowledge and demonstrations.")
    last: int | None = Field(
        default=None, ge=1, description="Label only so many turns at the end of each dialogue."
    )
    start: int = Field(default=0, ge=0, description="Label from this turn on, counting from 0.")
    stop: int | None = Field(default=None, ge=0, description="Label no turn from this one on.")


class Upload(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str | None = Field(default=None, max_length=255, description="None for a transcript.")
    content: Base64Bytes


class Found(BaseModel):
    dialogues: list[Chat]
    context: list[str] = Field(description="The speakers whose turns this model does not label.")


class Answer(BaseModel):
    predictions: list[list[Recognition]] = Field(description="By dialogue, then by turn.")


class About(BaseModel):
    id: str
    labels: list[str]
    colours: dict[str, str]


class Health(BaseModel):
    status: str
    waiting: int


class Fault(BaseModel):
    detail: str


FAULTS: dict[int | str, dict[str, Any]] = {
    status: {"model": Fault, "description": meaning}
    for status, meaning in {
        400: "The body cannot be parsed, or the host name is not a local one.",
        401: "The key is missing or wrong.",
        413: "The body is too large, or has too many turns to label.",
        422: "The body is not as described.",
        503: "The queue is full, or an LLM that the model needs has failed.",
    }.items()
}


def make_app(batcher: Batcher, key: str) -> FastAPI:
    recognizer, labels = batcher.recognizer, batcher.recognizer.labels
    app = FastAPI(title="prc-emo", version=version("prc-emo"), redoc_url=None)
    app.add_middleware(AdmissionMiddleware, key=key)
    described = [Depends(HTTPBearer(auto_error=False))] if key else []  # the middleware enforces it
    script = Path(__file__).with_name("page.js").read_text(encoding="utf-8")
    html = document(Path(__file__).with_name("page.html.jinja")).render(script=script)
    headers = {"Content-Security-Policy": _policy(html)}

    @app.exception_handler(RequestValidationError)
    def malformed(_: Request, error: RequestValidationError) -> JSONResponse:
        detail = describe_faults(error.errors()).encode(errors="replace").decode()[:1000]
        return JSONResponse({"detail": detail}, 422)

    @app.get("/", include_in_schema=False)
    def page() -> HTMLResponse:
        return HTMLResponse(html, headers=headers)

    @app.get("/health")
    async def health() -> Health:
        return Health(status="ok", waiting=len(batcher.waiting))

    @app.get("/model", dependencies=described)
    async def model() -> About:
        return About(id=recognizer.manifest.id, labels=list(labels), colours=colours(labels))

    @app.post("/read", responses=FAULTS, dependencies=described)
    def read(upload: Upload) -> Found:
        """The dialogues in a transcript or a file."""
        try:
            found = read_upload(upload.name, upload.content, recognizer.manifest.reading)
            chats = list(map(Chat.of, found))
        except UserError as error:
            raise HTTPException(422, str(error)) from error
        names = dict.fromkeys(name for dialogue in found for name in dialogue.speakers)
        context = [name for name in names if not is_among(name, recognizer.speakers)]
        return Found(dialogues=chats, context=context)

    def passages_of(question: Question) -> list[Passage]:
        dialogues = [chat.dialogue(number) for number, chat in enumerate(question.dialogues)]
        first = -question.last if question.last else 0
        wanted = (range(len(d.turns))[question.start : question.stop][first:] for d in dialogues)
        passages = [p.spoken_by(recognizer.speakers) for p in map(Passage, dialogues, wanted)]
        if (turns := sum(len(passage.turns) for passage in passages)) > MAX_TURNS:
            raise HTTPException(413, f"{turns:,} turns, and the limit is {MAX_TURNS:,} a request.")
        try:
            for passage in passages:
                recognizer.check(passage)
        except UserError as error:
            raise HTTPException(422, str(error)) from error
        return passages

    @app.post("/predict", responses=FAULTS, dependencies=described)
    async def predict(question: Question, request: Request) -> Answer:
        passages = await run_in_threadpool(passages_of, question)
        try:
            answer = asyncio.wrap_future(batcher.submit(passages))
        except QueueFull:
            detail = f"{batcher.capacity} requests are waiting. Try again shortly."
            raise HTTPException(503, detail, {"Retry-After": "1"}) from None
        # With the body read, the only message left is that the client has gone.
        gone: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
        await asyncio.wait([answer, gone], return_when=asyncio.FIRST_COMPLETED)
        gone.cancel()
        if answer.cancel():
            raise HTTPException(499, "The client has gone.")
        try:
            results = answer.result()
        except UserError as error:
            log.error("error: %s", error)
            raise HTTPException(
                503, "The model could not answer. The server's log says why."
            ) from error
        if not question.explain:
            results = [[r.model_copy(update={"explanation": None}) for r in rs] for rs in results]
        return Answer(predictions=results)

    return app


def _policy(html: str) -> str:
    """The page's own script and style may run, and nothing else."""
    allowed = [
        f"{tag}-src 'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
        for tag, text in re.findall(r"(?s)<(script|style)>(.*?)</\1>", html)
    ]
    others = ["default-src 'none'", "connect-src 'self'", "img-src data:", "frame-ancestors 'none'"]
    return "; ".join(others + allowed)
