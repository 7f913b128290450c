"""What a person sees."""

import io
import json
import re
import sys
from contextlib import redirect_stderr, redirect_stdout

from hf_detect import main
from tests.support.commands import run, words
from tests.support.rows import write_jsonl


class Terminal(io.StringIO):
    def isatty(self):
        return True


def on_terminal(*arguments, **flags):
    with redirect_stdout(screen := Terminal()), redirect_stderr(screen):
        assert main(words(*arguments, **flags)) == 0
    return screen.getvalue()


def test_training_shows_its_heads_one_bar_a_line_for_each_evaluation_and_what_to_do_next(pan_flags, tmp_path):
    shown = on_terminal("train", "pan", **pan_flags | {"num_train_epochs": 2}, logging_steps=1, output_dir=tmp_path)
    assert set(re.findall(r"([\w ]+): +\d+%\|", shown)) == {"Training"}
    kept = "\n".join(line.rsplit("\r", 1)[-1] for line in shown.split("\n"))
    assert "{" not in kept
    assert re.findall(r"^Epoch +([\d.]+), step \d  dev loss [\d.]+  mean_weighted_f1 [\d.]+", kept, re.M) == [
        "1.00",
        "2.00",
    ]
    assert re.search(r"(?s)Head 'authorship'.*13  fully human-written.*\nmacro_f1 +0\.\d{4} ", kept)
    assert kept.splitlines()[-2].startswith(f"The model is in {tmp_path}, and its report")


def test_predict_shows_a_table_on_a_terminal_and_json_lines_to_a_pipe(topic_model, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    rows = [{"id": "a", "text": "[red]apple apple apple\n\x1b[2J river"}, {"id": "b", "text": ""}]
    file = write_jsonl(tmp_path / "rows.jsonl", rows)
    first, _ = map(json.loads, run("predict", topic_model, file).out.splitlines())
    label, score = max(first["heads"]["label"]["scores"].items(), key=lambda pair: pair[1])
    shown = on_terminal("predict", topic_model, file)
    assert "\x1b[2J" not in shown
    assert re.search(rf"a +\[red]apple apple apple \\x1b\[2J river +({label} {score:.0%}|\(uncertain\))", shown)
    assert re.search(r"\nb +empty", shown)


def test_a_reader_that_leaves_ends_the_command_and_leaves_the_stream(topic_model, tmp_path):
    class Left(io.StringIO):
        def write(self, text):
            raise BrokenPipeError

    with redirect_stdout(pipe := Left()):
        assert main(words("predict", topic_model, write_jsonl(tmp_path / "rows.jsonl", [{"text": "apple"}]))) == 0
        assert sys.stdout is pipe
