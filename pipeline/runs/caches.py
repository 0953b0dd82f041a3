"""`prc-emo cache`: what is kept between runs, and how to be rid of it."""

from contextlib import closing

from ..core.storage import cache_folder, remove
from ..knowledge.cache import Cache

FRAMES = "frames"  # the DataFrames that were trained on


def describe_cache() -> str:
    folder = cache_folder()
    lines = [str(folder)]
    for part in sorted(folder.iterdir()):
        size = sum(file.stat().st_size for file in (part, *part.rglob("*")) if file.is_file())
        lines.append(f"  {part.name}: {size / 2**20:.1f} MiB")
    with closing(Cache()) as cache:
        lines += [f"{count:,} replies by {model}" for model, count in cache.counts().items()]
    return "\n".join(lines)


def clear_cache(model: str | None) -> str:
    """All that comes from users' text, or one LLM's replies. Downloaded benchmarks stay."""
    if model:
        with closing(Cache()) as cache:
            return f"Removed {cache.forget(model):,} replies by {model}."
    for part in (
        *cache_folder().glob("knowledge.sqlite*"),
        *(cache_folder() / name for name in ("vectors", FRAMES)),
    ):
        remove(part)
    return f"Removed all knowledge, sentence vectors and saved DataFrames from {cache_folder()}."
