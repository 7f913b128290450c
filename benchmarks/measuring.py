"""Timing whole commands, on Linux."""

import subprocess
import sys
import time

from tests.support.commands import ROOT

# A child's peak starts from its parent's, so a small process stands between.
MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measured(command, **options):
    """Run a command, and return its seconds and its peak memory in bytes."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", MEASURED, *command], capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(done.stderr[-4000:])
    return time.perf_counter() - start, int(done.stdout) << 10


def checked_out(commit, folder):
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", commit, "hf_detect"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder
