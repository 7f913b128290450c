"""A generator that runs in this process. All texts here are model-written."""

import json
import sqlite3
from contextlib import closing
from random import Random

import pytest
import torch
from tokenizers import decoders
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig, GenerationMixin

from hf_detect.generation.clients import local
from hf_detect.generation.clients.base import Answer, Request
from tests.support.fake_endpoint import HUMAN_WORDS, MACHINE_WORDS, prose

ONE = [{"text": prose(Random(0), HUMAN_WORDS, 20)}]
ANSWER = prose(Random(1), MACHINE_WORDS, 60)
THOUGHTS = "We need to plan a text for the user first. It should be short, and it should be about a bike in the rain."
MARKS = ["[THINK]", "[/THINK]", "<|channel|>", "<|message|>", "<|end|>", "<|start|>"]


@pytest.fixture
def scripted(backbone, tmp_path, monkeypatch):
    """Saves a tiny chat model, which is made to write the given text and then to stop."""

    def save(script, template_end="", special_tokens=()):
        source, folder = backbone("gemma2", max_position_embeddings=1024, num_hidden_layers=1), tmp_path / "local"
        tokenizer, model = AutoTokenizer.from_pretrained(source), AutoModelForCausalLM.from_pretrained(source)
        tokenizer.backend_tokenizer.decoder = decoders.ByteLevel()
        tokenizer.chat_template = "{{ messages[0].content }}\n" + template_end
        tokenizer.add_special_tokens({"eos_token": "<stop>", "pad_token": "<stop>"})
        tokenizer.add_tokens(list(special_tokens), special_tokens=True)
        tokenizer.add_tokens([f" {word}" for word in MACHINE_WORDS])
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        model.generation_config.eos_token_id = tokenizer.eos_token_id
        tokenizer.save_pretrained(folder)
        model.save_pretrained(folder)
        tokens, generate = tokenizer.encode(script, add_special_tokens=False), GenerationMixin.generate
        prompt = {}

        def follow_script(self, ids, **options):
            if options["cache"] is None:
                prompt["length"] = ids.shape[1]

            def allowed(_row, so_far):
                return tokens[len(so_far) - prompt["length"] :][:1] or [tokenizer.eos_token_id]

            return generate(self, ids, prefix_allowed_tokens_fn=allowed, **options)

        monkeypatch.setattr(GenerationMixin, "generate", follow_script)
        return folder

    return save


@pytest.mark.parametrize(
    ("script", "template_end"),
    [
        (f"{THOUGHTS}</think>{ANSWER}", "<think>\n"),
        (f"[THINK]{THOUGHTS}[/THINK]{ANSWER}", ""),
        (f"<|channel|>analysis<|message|>{THOUGHTS}<|end|><|start|>assistant<|channel|>final<|message|>{ANSWER}", ""),
        (ANSWER, "<think>\n\n</think>\n"),
    ],
    ids=["opened by the template", "special tokens", "channels", "closed by the template"],
)
def test_thoughts_get_their_own_room_and_stay_out_of_the_mirror(script, template_end, scripted, mirror):
    done = mirror(rows=ONE, generator=scripted(script, template_end, MARKS), endpoint=None)
    assert ANSWER.startswith(done.rows[1]["text"]) and done.figures["requests"] == 1


@pytest.mark.parametrize(
    ("script", "template_end", "reason"),
    [(THOUGHTS, "<think>\n", "empty"), (f"[THINK]{THOUGHTS * 2}", "", "cut off at the token limit")],
    ids=["never closed", "too long"],
)
def test_thoughts_that_do_not_end_are_no_mirror(script, template_end, reason, scripted, mirror, monkeypatch, tmp_path):
    monkeypatch.setattr(local, "MAX_THOUGHT_TOKENS", 16)
    folder = scripted(script, template_end, MARKS)
    assert f"{reason} (3)" in mirror(rows=ONE, generator=folder, endpoint=None, status=2).err
    assert b"We need" not in (tmp_path / "mirrors.sqlite").read_bytes()


@pytest.mark.parametrize(
    ("template_end", "special_tokens", "requests"), [("", [], 0), ("<think>", [], 1), ("", ["[THINK]"], 1)]
)
def test_an_unchecked_cache_entry_is_used_only_if_it_cannot_be_thoughts(
    template_end, special_tokens, requests, scripted, mirror, tmp_path
):
    flags = {"rows": ONE, "generator": scripted(f"</think>{ANSWER}", template_end, special_tokens), "endpoint": None}
    mirror(**flags)
    with closing(sqlite3.connect(tmp_path / "mirrors.sqlite")) as connection, connection:
        connection.execute("UPDATE variants SET variant = ?", [json.dumps([ANSWER, True])])
    assert mirror("--dry_run", **flags).figures["requests"] == requests


def test_a_4_bit_model_writes_and_stays_in_4_bits(backbone, tmp_path):
    source, config = backbone("gemma2"), BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    AutoModelForCausalLM.from_pretrained(source, quantization_config=config, device_map="cpu").save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(source).save_pretrained(tmp_path)
    client, replies = local.LocalClient(str(tmp_path), None), {}
    client.generate([Request("", "one two", 16, 1, 0)], replies.__setitem__)
    assert [type(reply) for reply in replies.values()] == [Answer]
    assert client.model.model.layers[0].mlp.up_proj.weight.dtype == torch.uint8


def test_a_lack_of_memory_on_a_mac_gets_advice(scripted, mirror, monkeypatch):
    def run_out(*_, **__):
        raise RuntimeError("MPS backend out of memory")

    folder = scripted(ANSWER)
    monkeypatch.setattr(GenerationMixin, "generate", run_out)
    assert "Lower --concurrency" in mirror(rows=ONE, generator=folder, endpoint=None, status=2).err


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_off_the_cpu_a_model_keeps_its_type(dtype, backbone, tmp_path, monkeypatch):
    AutoModelForCausalLM.from_pretrained(backbone("gemma2"), dtype=dtype).save_pretrained(tmp_path)
    monkeypatch.setattr(local, "best_device", lambda: torch.device("meta"))
    model = local.LocalClient(str(tmp_path), None).model
    assert (model.device.type, model.dtype) == ("meta", dtype)


@pytest.mark.parametrize("texts", [1, 3, 20])
def test_in_float32_a_model_gives_the_stock_logits_at_any_batch_size(texts, backbone, tmp_path):
    config = AutoConfig.from_pretrained(backbone("gemma2"), attention_bias=True)
    stock = AutoModelForCausalLM.from_config(config).eval()
    torch.nn.init.normal_(stock.model.layers[0].self_attn.v_proj.bias)
    stock.save_pretrained(tmp_path)
    ids = torch.arange(5, 5 + 2 * texts).view(texts, 2)
    torch.testing.assert_close(local.LocalClient(str(tmp_path), None).model(ids).logits, stock(ids).logits)


def test_tokens_are_drawn_from_the_best_at_each_rows_temperature(monkeypatch):
    monkeypatch.setattr(local, "TOP_K", 2)
    torch.manual_seed(0)
    scores = torch.tensor([0.2, 0.6, 0.1, 0.3]).log().repeat(20_000, 1)
    drawn = local.draw_tokens(scores, [1.0, 0.5] * 10_000).softmax(-1)
    assert drawn[::2].mean(0).tolist() == pytest.approx([0, 2 / 3, 0, 1 / 3], abs=0.02)
    assert drawn[1::2].mean(0).tolist() == pytest.approx([0, 0.8, 0, 0.2], abs=0.02)


def test_a_text_that_leaves_the_batch_changes_no_other(backbone, monkeypatch):
    monkeypatch.setattr(local, "TOP_K", 1)
    monkeypatch.setitem(local.DECODING, "repetition_penalty", 3.0)
    client, answers = local.LocalClient(str(backbone("gemma2", initializer_range=0.5)), None), {}
    requests = [Request("", "one two three four"[: 3 + 4 * row], 16 * row, 1, 0) for row in (1, 3, 2)]
    client.generate(requests, answers.__setitem__)
    inputs = client.tokenizer([request.opening for request in requests], padding=True, return_tensors="pt")
    plain = client.model.generate(**inputs, **local.DECODING, max_new_tokens=48)[:, inputs.input_ids.shape[1] :]
    for request, row in zip(requests, plain, strict=True):
        assert answers[request].text == client.tokenizer.decode(row[: request.tokens], skip_special_tokens=True) != ""
