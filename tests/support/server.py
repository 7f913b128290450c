"""`hf-detect serve` in a process of its own, on loopback."""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from .commands import words
from .forking import forked


def _address(log, is_running):
    while not (address := re.search(r"(http://\S+)\n", log())):
        assert is_running(), log()
        time.sleep(0.05)
    return address[1]


def _environment(api_key):
    env = {name: value for name, value in os.environ.items() if name != "HF_DETECT_API_KEY"}
    return env | ({"HF_DETECT_API_KEY": api_key} if api_key else {})


@contextmanager
def serving(model, *arguments, api_key=None, **flags):
    command = words("serve", model, *arguments, port=0, **flags)
    with forked("hf_detect", *command, env=_environment(api_key)) as (process, log):
        yield SimpleNamespace(url=_address(log, process.is_alive), log=log)


@contextmanager
def serving_in_a_new_interpreter(model, api_key=None, **flags):
    """For what depends on the imports or on the exit."""
    command, env = words(sys.executable, "-m", "hf_detect", "serve", model, port=0, **flags), _environment(api_key)
    with tempfile.NamedTemporaryFile() as file, subprocess.Popen(command, stdout=file, stderr=file, env=env) as process:
        log = Path(file.name).read_text
        try:
            yield SimpleNamespace(url=_address(log, lambda: process.poll() is None), process=process, log=log)
        finally:
            process.kill()
