"""Replies by request, in one SQLite file that any number of runs can share."""

import json
import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..core.storage import cache_folder, check_format

FORMAT = 1
TABLES = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, model TEXT NOT NULL, reply TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS failures (key TEXT PRIMARY KEY, attempts INTEGER NOT NULL, cause TEXT);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Cache:
    """A stored reply is never replaced. The default journal is kept, as WAL is unsafe on NFS."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or cache_folder() / "knowledge.sqlite"
        # Replies retell users' conversations. Only its owner can change an existing file's mode.
        with suppress(PermissionError):
            self.path.touch(0o600)
            if self.path.stat().st_mode & 0o007:
                self.path.chmod(0o600)
        self.database = sqlite3.connect(self.path, timeout=120)
        [(version,)] = self.database.execute("PRAGMA user_version")
        if version:
            check_format(self.path, version, FORMAT)
        else:
            self.database.executescript(TABLES)

    def close(self) -> None:
        self.database.close()

    def find(self, keys: Iterable[str]) -> tuple[str, dict[str, Any]] | None:
        """The first of the keys that has a reply, and that reply."""
        for key in keys:
            query = self.database.execute("SELECT reply FROM replies WHERE key = ?", (key,))
            if rows := query.fetchall():
                return key, json.loads(rows[0][0])
        return None

    def store(self, replies: Iterable[tuple[str, str, dict[str, Any]]]) -> int:
        """Store (key, model, reply) triples in one transaction, and count the new ones."""
        rows = [(key, model, json.dumps(reply)) for key, model, reply in replies]
        with self.database:
            added = self.database.executemany(
                "INSERT OR IGNORE INTO replies VALUES (?, ?, ?)", rows
            )
            self.database.executemany("DELETE FROM failures WHERE key = ?", (r[:1] for r in rows))
        return added.rowcount

    def record_failure(self, key: str, attempts: int, cause: str) -> None:
        with self.database:
            self.database.execute("REPLACE INTO failures VALUES (?, ?, ?)", (key, attempts, cause))

    def failed_attempts(self, key: str) -> int:
        rows = self.database.execute("SELECT attempts FROM failures WHERE key = ?", (key,))
        return sum(attempts for (attempts,) in rows)

    def counts(self) -> dict[str, int]:
        return dict(self.database.execute("SELECT model, count(*) FROM replies GROUP BY model"))

    def forget(self, model: str) -> int:
        with self.database:
            removed = self.database.execute("DELETE FROM replies WHERE model = ?", (model,))
        self.database.execute("VACUUM")  # or the text would stay in the file's free pages
        return removed.rowcount
