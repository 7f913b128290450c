"""`python -m MODULE` in a process of its own, without the ten seconds that importing torch and transformers takes.

Each process is forked from one that has imported them and has done nothing else. So the variables that those libraries
read on import, such as HF_ENDPOINT, cannot be changed here; `commands.python` starts a new interpreter for that.
"""

import multiprocessing
import os
import runpy
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["hf_detect.workflows.train", "hf_detect.serving.app", "hf_detect.cli"])


def _run(module, arguments, environment, log):
    os.environ.clear()
    os.environ.update(environment)
    with Path(log).open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.argv[1:] = arguments
    runpy.run_module(module, run_name="__main__", alter_sys=True)


@contextmanager
def forked(module, *arguments, env=None):
    """Yield the running `Process`, and a function that returns all that it has printed. It is killed at the end."""
    with tempfile.NamedTemporaryFile() as log:
        environment = dict(os.environ if env is None else env)
        process = CONTEXT.Process(target=_run, args=(module, list(map(str, arguments)), environment, log.name))
        process.start()
        try:
            yield process, Path(log.name).read_text
        finally:
            process.kill()
            process.join()
