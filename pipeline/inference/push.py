"""`prc-emo push`: put a model on the Hugging Face Hub, in private unless told otherwise."""

from pathlib import Path

from ..core.errors import UserError
from ..core.storage import MANIFEST
from ..models.finding import HUB_NAME, find_model
from ..models.manifest import CARD, Manifest
from ..models.registry import read_model

OURS = "starter"  # the one source of a bank that is nobody's data
# What libraries write beside the files that a manifest lists. Anything else is the user's own.
BESIDE = (
    MANIFEST,
    CARD,
    "*config.json",
    "*.safetensors.index.json",
    "tokenizer.*",
    "special_tokens_map.json",
    "chat_template.jinja",
    "encoder.json",
    "source.json",
)


def push(model: str, name: str, public: bool, with_text: bool) -> str:
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi
    from huggingface_hub.errors import HfHubHTTPError

    from ..llm.hub import is_offline

    if not (hub := HUB_NAME.fullmatch(name)) or hub["revision"]:
        raise UserError(f'"{name}" is not of the form OWNER/NAME.')
    folder, repo = find_model(model), hub["repo"]
    _, manifest = read_model(folder)
    texts = sum(count for source, count in manifest.texts(folder).items() if source != OURS)
    if texts and not with_text:
        raise UserError(
            f"{folder} holds {texts:,} training utterances word for word, with their labels. To "
            "send them to the Hub, add --with-text. Nothing was sent."
        )
    if is_offline():
        raise UserError("The Hub does not answer, or HF_HUB_OFFLINE is set. Nothing was sent.")
    api, files = HfApi(), _own_files(folder, manifest)
    try:
        api.create_repo(repo, private=not public, exist_ok=True)
        info = api.model_info(repo)
        if not (public or info.private):
            raise UserError(f"{repo} exists and is public. To push to it, add --public.")
        there = {file.rfilename for file in info.siblings or ()} - {".gitattributes"}
        if there - {CARD} and MANIFEST not in there:
            raise UserError(f"{repo} holds other files than a prc-emo model. Choose another name.")
        changes: list[CommitOperationAdd | CommitOperationDelete]
        changes = [CommitOperationAdd(file, folder / file) for file in files]
        changes += [CommitOperationDelete(file) for file in sorted(there - set(files))]
        commit = api.create_commit(repo, changes, commit_message=f"Add {manifest.id}")
    except (HfHubHTTPError, ValueError) as error:
        raise UserError(
            f"The Hub refused {repo}. Are you logged in (`hf auth login`), with a token that may "
            f"write? It said: {error}"
        ) from error
    lines = [
        f"Pushed {len(files)} files to {repo}, which is {'private' if info.private else 'public'}.",
        f"  prc-emo predict {repo}@{commit.oid} FILE",
    ]
    if Path(base := manifest.base_model.name).is_absolute():
        lines += [f"It was made from the folder {base}, which is not pushed."]
    return "\n".join(lines)


def _own_files(folder: Path, manifest: Manifest) -> list[str]:
    found = {path for pattern in BESIDE for path in folder.rglob(pattern) if path.is_file()}
    found |= set(folder.rglob("*.safetensors"))
    names = {path.relative_to(folder).as_posix() for path in found}
    return sorted({*names, *manifest.files, *manifest.digests})
