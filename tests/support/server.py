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


@contextmanager
def serving(model, *arguments, api_key=None, **flags):
    env = {name: value for name, value in os.environ.items() if name != "HF_DETECT_API_KEY"}
    env |= {"HF_DETECT_API_KEY": api_key} if api_key else {}
    command = words(sys.executable, "-m", "hf_detect", "serve", model, *arguments, port=0, **flags)
    with tempfile.NamedTemporaryFile() as file, subprocess.Popen(command, stdout=file, stderr=file, env=env) as process:
        log = Path(file.name).read_text
        try:
            while not (address := re.search(r"(http://\S+)\n", log())):
                assert process.poll() is None, log()
                time.sleep(0.1)
            yield SimpleNamespace(url=address[1], process=process, log=log)
        finally:
            process.kill()
