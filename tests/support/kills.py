"""Running a command in a forked child, which spares it the imports, and killing it there."""

import os
import signal
import sys
import traceback
from contextlib import suppress
from multiprocessing import Pipe
from unittest.mock import patch

from transformers import DefaultFlowCallback

CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod")


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def in_child(work):
    """What `work` returns, or `None` if it was killed."""
    answer, answering = Pipe(duplex=False)
    if not (pid := os.fork()):
        try:
            answering.send((work(), None))
        except BaseException:
            answering.send((None, traceback.format_exc()[-4000:]))
        finally:
            os._exit(0)
    if os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL:
        return None
    result, failure = answer.recv()
    assert failure is None, failure
    return result


def watched(command, folder, kill_when=lambda _points: False):
    """Its steps and its changes under `folder`, or `None` if it was killed just before one of them."""
    points = []

    def reach(point):
        points.append(point)
        if kill_when(points):
            die()

    def audit(event, args):
        if event in CHANGES or (event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)):
            with suppress(TypeError):
                if (path := os.fspath(args[event == "os.rename"])).startswith(str(folder)):
                    reach(f"{event} {os.path.relpath(path, folder)}")

    def work():
        sys.addaudithook(audit)
        with patch.object(DefaultFlowCallback, "on_step_begin", lambda _, __, state, *a, **k: reach(state.global_step)):
            command()
        return points

    return in_child(work)


def kill_at(point, command, folder):
    assert watched(command, folder, lambda points: points[-1] == point) is None


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def put(folder, *names):
    """Files of the user's own."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"my own {name}\n")
    return {name: (folder / name).read_bytes() for name in names}
