import gc
import os
import tempfile
from functools import cache

import pytest
from filelock import FileLock
from hypothesis import settings

# Set before any Hugging Face library is imported: no network, and nothing in the user's own cache.
HOME = tempfile.TemporaryDirectory()
os.environ.update(HF_HOME=HOME.name, HF_HUB_OFFLINE="1", HF_HUB_DISABLE_XET="1", CUDA_VISIBLE_DEVICES="")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Tiny models only lose by more threads, in computing, tokenising and loading alike.
os.environ.update(OMP_NUM_THREADS="1", RAYON_NUM_THREADS="1", HF_DEACTIVATE_ASYNC_LOAD="1")

from tests.support.backbones import save_backbone  # noqa: E402
from tests.support.commands import ROOT, run  # noqa: E402
from tests.support.rows import exist_items, pan_rows, span_rows, topic_rows, write_json, write_jsonl  # noqa: E402

# By default a quarter of an import, or of an export's tracing, is spent on collecting garbage.
gc.set_threshold(100_000)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Trainer collects garbage in each run, and going through the libraries' objects takes longer than training."""
    gc.freeze()


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Return a folder that `make` has filled, in this process or in another of pytest-xdist's."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def folder_of(name, make):
        folder = shared / f"shared-{name}"
        with FileLock(shared / f"{name}.lock"):
            if not (folder / "made").exists():
                folder.mkdir(exist_ok=True)
                make(folder)
                (folder / "made").touch()
        return folder

    return folder_of


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return cache(lambda kind, **options: save_backbone(kind, tmp_path_factory.mktemp(kind), **options))


@pytest.fixture(scope="session")
def pan_flags(tmp_path_factory, backbone):
    """A run of three steps."""
    folder = tmp_path_factory.mktemp("pan")
    return {
        "model_name_or_path": backbone("roberta"),
        "train_file": write_jsonl(folder / "train.jsonl", pan_rows(43)),
        "dev_file": write_jsonl(folder / "dev.jsonl", pan_rows(7, seed=1)),
        "num_train_epochs": 1,
        "learning_rate": 3e-3,
    }


@pytest.fixture
def exact_flags(pan_flags, backbone):
    """No dropout, and plain SGD, which unlike Adam passes any error in a gradient's size on to the weights."""
    return pan_flags | {
        "model_name_or_path": backbone("roberta", dropout=0.0),
        "head_dropout": 0,
        "optim": "sgd",
        "learning_rate": 0.05,
        "max_grad_norm": 0,
        "weight_decay": 0,
        "warmup_steps": 0,
        "logging_steps": 1,
    }


@pytest.fixture(scope="session")
def pan_model(tmp_path_factory, pan_flags):
    """Trained on noisy labels, so that it is mostly right and seldom sure."""
    folder = tmp_path_factory.mktemp("trained")
    files = {
        "train_file": write_jsonl(folder / "train.jsonl", pan_rows(420, noise=0.2)),
        "dev_file": write_jsonl(folder / "dev.jsonl", pan_rows(70, seed=1)),
    }
    run("train", "pan", **pan_flags | files | {"num_train_epochs": 4}, output_dir=folder / "model")
    return folder / "model"


@pytest.fixture(scope="session")
def topic_model(tmp_path_factory, backbone):
    """A calibrated model of three classes, with tweet cleaning."""
    from hf_detect import calibrate, train

    folder = tmp_path_factory.mktemp("topics")
    options = {"model_name_or_path": backbone("roberta"), "learning_rate": 5e-3, "num_train_epochs": 5}
    options["mean_pooling"] = False
    detector = train("custom", train_file=topic_rows(120), cleaning="tweet", output_dir=folder / "plain", **options)
    calibrate(detector, topic_rows(240, seed=1), output=folder / "model", target_fpr=0.2, negative_label="fruit")
    return folder / "model"


@pytest.fixture(scope="session")
def span_model(made_once, backbone):
    from hf_detect import train

    rows = {"train_file": span_rows(240), "dev_file": span_rows(24, seed=1)}
    options = {"learning_rate": 5e-3, "crops": 2, "num_train_epochs": 3, "mean_pooling": True}

    def make(folder):
        train("machine", model_name_or_path=backbone("roberta"), **rows, **options, output_dir=folder / "model")

    return made_once("spans", make) / "model"


@pytest.fixture(scope="session")
def exported(made_once, span_model):
    """The ONNX export of `span_model`."""
    return made_once("exported", lambda folder: run("export", span_model, output=folder / "model")) / "model"


@pytest.fixture(autouse=True)
def quick_runs(monkeypatch):
    """Most of a tiny run would be spent on t-SNE and on collecting garbage. The session's models are made with both."""
    monkeypatch.setattr("sklearn.manifold.TSNE.fit_transform", lambda _tsne, points: points[:, :2])
    monkeypatch.setattr(gc, "collect", lambda *_: 0)


@pytest.fixture
def trainer_for(backbone, tmp_path):
    """Builds a trainer by hand, for three steps. Options that are no `DetectorArguments` go to the trainer."""
    from hf_detect import DetectorArguments, DetectorTrainer

    def build(name="out", trainer_type=DetectorTrainer, **options):
        keywords = {
            "model": backbone("roberta"),
            "train_dataset": topic_rows(48),
            "eval_dataset": topic_rows(12, seed=1),
        }
        keywords |= {
            key: options.pop(key) for key in list(options) if key not in DetectorArguments.__dataclass_fields__
        }
        args = DetectorArguments(tmp_path / name, **{"num_train_epochs": 1, "learning_rate": 5e-3} | options)
        return trainer_type(args=args, **keywords)

    return build


@pytest.fixture(scope="session")
def exist_flags(tmp_path_factory, backbone):
    folder = tmp_path_factory.mktemp("exist")
    unlabelled = {
        key: {name: value for name, value in row.items() if not name.startswith("labels")}
        for key, row in exist_items(30, seed=1).items()
    }
    return {
        "model_name_or_path": backbone("xlm-roberta"),
        "train_file": write_json(folder / "train.json", exist_items(120)),
        "dev_file": write_json(folder / "dev.json", exist_items(30, seed=1)),
        "test_file": write_json(folder / "test.json", unlabelled),
        "num_train_epochs": 1,
        "learning_rate": 5e-3,
    }


@pytest.fixture(scope="session")
def exist_model(made_once, exist_flags):
    flags = exist_flags | {"num_train_epochs": 8}
    return made_once("joint", lambda folder: run("train", "exist", **flags, output_dir=folder / "model")) / "model"


@pytest.fixture(scope="session")
def scoring_reference():
    folder = ROOT.parent / "shared" / "data" / "exist-scoring"
    if not folder.is_dir():
        pytest.skip("the official scorer's reference metrics are not beside this checkout")
    return folder
