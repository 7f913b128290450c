"""Run the examples of docs/clusters.md with two local workers, and compare their answers with `hf-detect predict`'s.

It needs Ray, PySpark and Java, but no network or data: the model is tiny, and everything listens on loopback.
"""

import argparse
import os
import re
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import chdir, contextmanager
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pyarrow
from pyarrow import parquet

import hf_detect
from tests.support.backbones import save_backbone
from tests.support.commands import ROOT
from tests.support.rows import topic_rows

WORKERS = 2
FILES = 8
ROWS_IN_FILE = 1100  # more than a batch of Ray's
CLASSES = ("NO", "NO", "YES")
SCORE = "abusive.scores.YES"
TOLERANCE = 1e-5
# Python runs this as each worker starts. Loading an unpickled detector makes the folder `model-1`.
COUNT_LOADS = """
import os, sys

def count_load(event, arguments):
    if event == "os.mkdir" and os.path.basename(arguments[0]) == "model-1":
        with open({log!r}, "a") as log:
            print(os.getpid(), file=log)

sys.addaudithook(count_load)
"""


def page_code(heading):
    """Return the Python block under a heading of the page."""
    section = (ROOT / "docs/clusters.md").read_text().split(f"\n## {heading}\n")[1]
    return re.search(r"^```python\n(.*?)^```", section, re.M | re.S)[1]


def write_model_and_posts():
    """Write what the page names, and return `predict`'s answers."""
    rows = [{"text": row["text"], "abusive": row["label"]} for row in topic_rows(120, 0, CLASSES)]
    Path("backbone").mkdir()
    backbone = save_backbone("roberta", Path("backbone"))
    hf_detect.train(
        "custom", train_file=rows, label_columns=["abusive"], model_name_or_path=backbone, output_dir="model"
    )

    texts = [row["text"] for row in topic_rows(FILES * ROWS_IN_FILE, 1, CLASSES)]
    # Only the first file has rows without a verdict, so that the files' types would differ without a schema.
    texts[:3] = [None, "", " ".join(texts[:40])]
    posts = pyarrow.table({"id": [f"post-{number:05}" for number in range(len(texts))], "text": texts})
    Path("posts").mkdir()
    for number in range(FILES):
        parquet.write_table(posts.slice(number * ROWS_IN_FILE, ROWS_IN_FILE), f"posts/part-{number}.parquet")
    parquet.write_table(posts, "posts.parquet")
    hf_detect.predict("model", "posts.parquet", output="expected.parquet", dtype="float32")
    return parquet.read_table("expected.parquet")


@contextmanager
def local_ray(folder):
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")  # the latter means loopback
    # Without this file in its home, Ray asks the clouds' metadata services where it runs, even with statistics off.
    os.environ["HOME"] = str(folder)
    (folder / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    import ray

    # Reading and writing need a CPU beside those that the actors hold.
    ray.init(
        "local", num_cpus=WORKERS + 1, include_dashboard=False, object_store_memory=200 << 20, _temp_dir=str(folder)
    )
    context = ray.data.DataContext.get_current()
    context.target_min_block_size = 1 << 10
    context.target_max_block_size = 1 << 16  # or so little data would be one block, for one worker
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def local_spark(folder):
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_DIRS=str(folder), PYSPARK_PYTHON=sys.executable)
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.files.minPartitionNum": FILES,  # several tasks for each worker
    }
    spark = SparkSession.builder.master(f"local[{WORKERS}]").config(map=settings).getOrCreate()
    try:
        yield
    finally:
        spark.stop()


# The heading of each example, its package, and the cluster that it finds running.
ENGINES = {"ray": ("Ray Data", "ray", local_ray), "spark": ("Spark", "pyspark", local_spark)}


def check(engine, expected, folder):
    """Run one example, print how it went, and return whether it passed."""
    heading, package, cluster = ENGINES[engine]
    loads = folder / "loads.log"
    loads.write_text("")
    names = {"__name__": "__main__"}
    shutil.copytree("model", "out/abuse")
    exec(page_code("The model and the columns"), names)
    start = time.perf_counter()
    with cluster(folder):
        exec(page_code(heading), names)
    seconds = time.perf_counter() - start
    shutil.rmtree("out")

    scored = parquet.read_table(f"scored-by-{engine}").sort_by("id")
    same = all(scored[name].to_pylist() == expected[name].to_pylist() for name in ("id", "abusive.label", "flags"))
    difference = np.inf
    if same and scored[SCORE].is_null() == expected[SCORE].is_null():
        difference = np.nanmax(np.abs(scored[SCORE].to_numpy() - expected[SCORE].to_numpy()))
    loads_by_worker = list(Counter(loads.read_text().split()).values())
    passed = difference < TOLERANCE and loads_by_worker == [1] * WORKERS
    print(
        f"{'ok' if passed else 'FAILED'}: {package} {version(package)}, {len(scored):,} rows in {seconds:.0f} s. "
        f"Same labels and flags: {same}. Largest difference of a score: {difference:.1e}. "
        f"Loads by worker: {loads_by_worker}."
    )
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    engines = parser.parse_args().engines
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name, chdir(name):
        folder = Path(name)
        expected = write_model_and_posts()
        (folder / "site").mkdir()
        (folder / "site/sitecustomize.py").write_text(COUNT_LOADS.format(log=str(folder / "loads.log")))
        os.environ.update(PYTHONPATH=os.pathsep.join([str(folder / "site"), str(ROOT)]), HF_HUB_OFFLINE="1")
        passed = [check(engine, expected, folder) for engine in engines]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
