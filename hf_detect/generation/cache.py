"""Generated texts on disk, by a hash of what they were made from."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from ..errors import InputError, check_format_version

FORMAT_VERSION = 1


class Cache:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection, self._writing = connection, threading.Lock()

    def get(self, key: str) -> Any:
        found = self.connection.execute("SELECT variant FROM variants WHERE key = ?", (key,)).fetchone()
        return None if found is None else json.loads(found[0])

    def put(self, variants: dict[str, Any]) -> None:
        with self._writing, self.connection:
            rows = ((key, json.dumps(variant)) for key, variant in variants.items())
            self.connection.executemany("INSERT OR REPLACE INTO variants VALUES (?, ?)", rows)


@contextmanager
def open_cache(folder: str | None, name: str, flag: str, enabled: bool = True) -> Iterator[Cache]:
    from huggingface_hub.constants import HF_HOME

    path = Path(folder or Path(HF_HOME, "hf_detect"), name).expanduser()
    if enabled:
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(
            sqlite3.connect(path if enabled else ":memory:", timeout=60, check_same_thread=False)
        ) as connection:
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            check_format_version(f"The cache {path}", version, FORMAT_VERSION)
            if version == 0:
                connection.execute("CREATE TABLE IF NOT EXISTS variants (key TEXT PRIMARY KEY, variant TEXT NOT NULL)")
                connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            yield Cache(connection)
    except sqlite3.Error as error:
        raise InputError(f"The cache {path} cannot be used ({error}). Name another folder with {flag}.") from error
