"""An SQLite cache of what a model generated or scored, keyed by a hash of the inputs."""

import json
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from ..errors import InputError, check_format_version

FORMAT_VERSION = 1


class Cache:
    """JSON values by key. Several threads may use it at once."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self._write_lock = threading.Lock()

    def get(self, key: str) -> Any:
        """Return the value stored under this key, or `None` if there is none."""
        row = self.connection.execute("SELECT variant FROM variants WHERE key = ?", (key,)).fetchone()
        return None if row is None else json.loads(row[0])

    def put(self, values: Mapping[str, object]) -> None:
        """Store these values by their keys, in one transaction."""
        with self._write_lock, self.connection:
            rows = ((key, json.dumps(value)) for key, value in values.items())
            self.connection.executemany("INSERT OR REPLACE INTO variants VALUES (?, ?)", rows)


@contextmanager
def open_cache(folder: str | None, name: str, flag: str, enabled: bool = True) -> Iterator[Cache]:
    """Open the cache file `name`, creating it if need be.

    Args:
        folder: Where the file is. By default it is in `hf_detect` under `HF_HOME`.
        flag: The flag that sets the folder, for the error if the cache cannot be used.
        enabled: If false, the cache is only in memory.
    """
    from huggingface_hub.constants import HF_HOME

    path = Path(folder or Path(HF_HOME, "hf_detect"), name).expanduser()
    if enabled:
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        connection = sqlite3.connect(path if enabled else ":memory:", timeout=60, check_same_thread=False)
        with closing(connection):
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            check_format_version(f"The cache {path}", version, FORMAT_VERSION)
            if version == 0:
                connection.execute("CREATE TABLE IF NOT EXISTS variants (key TEXT PRIMARY KEY, variant TEXT NOT NULL)")
                connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            yield Cache(connection)
    except sqlite3.Error as error:
        raise InputError(f"The cache {path} cannot be used ({error}). Name another folder with {flag}.") from error
