import re
import shutil

import numpy as np
import pytest

from hf_detect.training.trainer import DetectorTrainer
from tests.support.commands import metrics_of, refused, run
from tests.support.rows import pan_rows, read_json, write_jsonl

STUDY = """
task: pan
seeds: [1, 2]
metrics: [mean_macro_f1, without_override.accuracy]
settings: {config: base.yaml}
variants:
  - name: With | heads
  - name: Baseline
    auxiliary_heads: no
"""


@pytest.fixture
def study(tmp_path):
    (tmp_path / "base.yaml").write_text("save_steps: 2\nload_best_model_at_end: false")
    (tmp_path / "study.yaml").write_text(STUDY)
    return tmp_path / "study.yaml"


@pytest.mark.slow
def test_it_resumes_after_an_interruption_and_repeats_only_what_changed(study, pan_flags, tmp_path, monkeypatch):
    flags = pan_flags | {"output": tmp_path / "runs", "train_file": shutil.copy(pan_flags["train_file"], tmp_path)}
    steps, step = [], DetectorTrainer.training_step

    def counting(trainer, *args):
        steps.append(trainer.state.global_step)
        if len(steps) == 6:
            raise KeyboardInterrupt
        return step(trainer, *args)

    monkeypatch.setattr(DetectorTrainer, "training_step", counting)
    run("ablate", study, **flags, status=130)
    table = run("ablate", study, **flags).out
    assert steps == [0, 1, 2, 0, 1, 2, 2, 0, 1, 2, 0, 1, 2]
    first, second = (metrics_of(model)["mean_macro_f1"] for model in (tmp_path / "runs").glob("with-heads-*/seed-*"))
    assert first != second
    assert f"| With \\| heads | {np.mean([first, second]):.3f} ± {12.7062 * abs(first - second) / 2:.3f} | 0." in table
    assert re.search(r"\| Baseline \| [^|]+ \|  \|", table)

    study.write_text(STUDY.replace("[1, 2]", "[2]").replace("mean_macro_f1", "accuracy"))
    other = write_jsonl(tmp_path / "other.jsonl", pan_rows(30, seed=5))
    table = run("ablate", study, **flags, evaluate_on=other).out
    assert len(steps) == 13
    [metrics] = map(read_json, (tmp_path / "runs").glob("evaluations/baseline-*/seed-2/other-*/metrics.json"))
    low, high = metrics["heads"]["authorship"]["intervals"]["accuracy"]
    assert f"| Baseline | {metrics['accuracy']:.3f} ({low:.3f} to {high:.3f}) |" in table

    write_jsonl(tmp_path / "train.jsonl", pan_rows(10))
    run("ablate", study, **flags)
    assert len(steps) == 15


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("auxiliary_heads", "auxilary_heads", "variant 'Baseline'.*unknown setting"),
        ("auxiliary_heads: no", "seed: 3", "--seed"),
        ("auxiliary_heads: no", "augment: []", "'augment' is empty"),
        ("auxiliary_heads: no", "use_peft:", "'use_peft' is empty"),
        ("auxiliary_heads: no", "save_steps: 2", "the same settings"),
        ("Baseline", "With | heads", "a name of its own"),
        ("[1, 2]", "[1, 1]", "different whole numbers"),
        ("task: pan", "tasks: pan", "unknown key 'tasks'"),
    ],
)
def test_faults_are_found_before_any_run(old, new, message, study, pan_flags, tmp_path):
    study.write_text(STUDY.replace(old, new))
    assert re.search(message, refused("ablate", study, **pan_flags, output=tmp_path / "runs"))
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("rank", ["0", "1"])
def test_it_refuses_several_processes(rank, study, tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", rank)
    assert "one process" in refused("ablate", study, output=tmp_path / "runs")
