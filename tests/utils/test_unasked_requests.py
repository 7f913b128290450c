"""Nothing is fetched or sent that the user did not name."""

import os
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import datasets.config
import huggingface_hub.constants
import kernels
import pytest
from transformers import AutoModel

from hf_detect import DetectorArguments, InputError
from hf_detect.utils.pretrained import loading
from hf_detect.utils.unasked_requests import switch_off_telemetry
from tests.support.commands import ROOT, python
from tests.support.rows import read_json, write_json


class Recorder(BaseHTTPRequestHandler):
    def log_message(self, *_args):
        pass

    def do_GET(self):
        self.server.paths.append(self.path)
        self.send_error(404)

    do_HEAD = do_POST = do_GET


@contextmanager
def recording_hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as hub:
        hub.paths = []
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()


def test_on_a_gpu_no_way_of_training_or_predicting_makes_a_request(backbone, tmp_path):
    with recording_hub() as hub:
        online = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_OFFLINE": "0", "HF_HOME": str(tmp_path)}
        done = python("-m", "tests.support.as_if_cuda", backbone("roberta"), tmp_path, env=online, cwd=ROOT)
    assert hub.paths == []
    assert "kernel" not in done.stderr


def test_a_kernel_that_a_models_config_names_is_refused_with_the_way_to_allow_it(backbone, trainer_for, tmp_path):
    folder = shutil.copytree(backbone("roberta"), tmp_path / "backbone")
    config = read_json(folder / "config.json") | {"attn_implementation": "kernels-community/flash-attn2"}
    write_json(folder / "config.json", config)
    with pytest.raises(InputError, match=r"kernels-community/flash-attn2.*USE_HUB_KERNELS=YES"):
        trainer_for(model=folder)


def test_loading_asks_for_no_conversion_and_leaves_the_callers_own_models_alone(backbone):
    before = dict(os.environ), kernels.get_kernel
    with loading("name", "backbone"):
        assert os.environ["DISABLE_SAFETENSORS_CONVERSION"] == "1"
        assert not AutoModel.from_pretrained(backbone("roberta")).use_kernels
    assert (dict(os.environ), kernels.get_kernel) == before


def test_a_user_can_ask_for_kernels(backbone, monkeypatch):
    monkeypatch.setenv("USE_HUB_KERNELS", "YES")
    get_kernel = kernels.get_kernel
    with loading("name", "backbone"):
        assert AutoModel.from_pretrained(backbone("roberta")).use_kernels
        assert kernels.get_kernel is get_kernel


def test_telemetry_is_off_even_in_libraries_that_were_imported_first(monkeypatch, tmp_path):
    monkeypatch.delenv("HF_HUB_DISABLE_TELEMETRY")
    monkeypatch.delenv("HF_UPDATE_DOWNLOAD_COUNTS")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", True)
    switch_off_telemetry()
    assert "torch/" not in huggingface_hub.utils.build_hf_headers()["user-agent"]
    assert not datasets.config.HF_UPDATE_DOWNLOAD_COUNTS
    assert DetectorArguments(tmp_path).report_to == []
