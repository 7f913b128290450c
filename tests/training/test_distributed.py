"""Under `accelerate launch`, with the shipped configs, on loopback."""

import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from hf_detect import train
from tests.support.commands import ROOT, assert_same_weights, logged, metrics_of, python, run, words
from tests.support.forking import forked
from tests.support.rows import pan_rows, read_json, write_jsonl


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def launch(machines, *command):
    """Two processes in all."""
    port = free_port()
    config = ROOT / "recipes/accelerate" / ("multi_gpu.yaml" if machines == 1 else "multi_node.yaml")
    options = words(config_file=config, num_processes=2, main_process_ip="127.0.0.1", main_process_port=port)

    def machine(rank):
        launcher = words("-m", "accelerate.commands.launch", *options, num_machines=machines, machine_rank=rank)
        return python(*launcher, *command, env={"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}, cwd=ROOT)

    with ThreadPoolExecutor() as pool:
        return list(pool.map(machine, range(machines)))


def fork_two(module, *arguments):
    """Run a module in two processes, with the variables that the launcher would set, and none of its imports."""
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    shared = os.environ | shared | {"GLOO_SOCKET_IFNAME": "lo"}
    with ExitStack() as running:
        environments = (shared | {"RANK": rank, "LOCAL_RANK": rank} for rank in "01")
        ranks = [running.enter_context(forked(module, *arguments, env=env)) for env in environments]
        for process, log in ranks:
            process.join(300)
            assert process.exitcode == 0, log()[-4000:]


@pytest.mark.slow
def test_two_machines_train_the_model_and_give_the_metrics_of_one(exact_flags, tmp_path):
    """43 training rows and 7 dev rows divide evenly by nothing here."""
    alone = run("train", "pan", **exact_flags, output_dir=tmp_path / "one")
    sizes = {"per_device_train_batch_size": 8, "per_device_eval_batch_size": 2}
    done = launch(2, ROOT / "recipes/pan.py", *words("--use_cpu", **exact_flags, **sizes, output_dir=tmp_path / "two"))
    assert "".join(machine.stdout for machine in done) == alone.out
    assert metrics_of(tmp_path / "two")["world_size"] == 2
    assert_same_weights(tmp_path / "one", tmp_path / "two")
    for key in ("loss", "loss_human", "eval_loss", "eval_macro_recall", "eval_mean_weighted_f1"):
        assert logged(tmp_path / "two", key) == pytest.approx(logged(tmp_path / "one", key), rel=1e-4)


def test_two_processes_train_probes_other_backbones_and_shards(backbone, pan_flags, tmp_path):
    exact = {"head_dropout": 0, "optim": "sgd", "learning_rate": 0.05, "max_grad_norm": 0, "warmup_steps": 0}
    exact |= {"weight_decay": 0}
    plain = {kind: {"model_name_or_path": backbone(kind, dropout=0.0)} for kind in ("longformer", "xlnet", "roberta")}
    runs = {
        "probe": {"linear_probe": True, "auxiliary_heads": False},
        "longformer": plain["longformer"],
        "xlnet": plain["xlnet"],
        "fsdp": plain["roberta"],
        "fsdp with adapters": plain["roberta"] | {"use_peft": True, "save_strategy": "no"},
    }
    runs = {name: pan_flags | exact | flags | {"output_dir": tmp_path / name} for name, flags in runs.items()}
    fork_two("tests.support.train_each", json.dumps(runs, default=str))
    for name, options in runs.items():
        train("pan", **options | {"output_dir": (alone := tmp_path / f"{name} alone")})
        assert metrics_of(tmp_path / name)["world_size"] == 2
        # LoRA adds a dropout, and the probe's solver stops near its optimum.
        assert_same_weights(alone, tmp_path / name, {"probe": 5e-3, "fsdp with adapters": 2e-3}.get(name, 1e-5))


@pytest.mark.slow
def test_the_others_wait_however_long_the_main_process_works_and_learn_of_its_failure(pan_flags, pan_model, tmp_path):
    options = pan_flags | {"teacher": pan_model, "augment": ["aeda"], "augment_cache": tmp_path, "max_steps": 2}
    options |= {"save_steps": 1, "probe_penalty": 10}
    fork_two("tests.support.slow_main", tmp_path, json.dumps(options, default=str))
    expected = {"has_student": True, "has_answers": True, "error": "No translator."}
    assert read_json(tmp_path / "0.json") == expected | {"slowed": 7}
    assert read_json(tmp_path / "1.json") == expected | {"slowed": 0}


def test_two_processes_predict_the_file_of_one(pan_model, tmp_path):
    """Three buffers of rows, so that one process sits out the last turn."""
    source = write_jsonl(tmp_path / "rows.jsonl", pan_rows(1100, seed=3))
    run("predict", pan_model, source, output=tmp_path / "one.csv")
    [done] = launch(1, "-m", "hf_detect", "predict", pan_model, source, "--output", tmp_path / "two.csv")
    assert (tmp_path / "two.csv").read_bytes() == (tmp_path / "one.csv").read_bytes()
    assert done.stderr.count("Wrote 1100 rows") == 1


def test_only_the_main_process_runs_the_other_commands(pan_model, pan_flags, tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank in "10":
        monkeypatch.setenv("RANK", rank)
        run("evaluate", pan_model, pan_flags["dev_file"], output=tmp_path)
        assert (tmp_path / "metrics.json").exists() == (rank == "0")
