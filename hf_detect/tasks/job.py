"""One model's way from labelled rows to a finished folder: train, export, evaluate, publish."""

import logging
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..data.gold import Labelled
from ..files import write_text
from ..inference.evaluation import map_rows, score_labelled, write_results
from ..inference.scorer import Scorer
from ..inference.seen import record_seen
from ..metrics.heads import fit_on_dev
from ..model.configuration import DetectorConfig
from ..model.remote_code import save_code
from ..model_folder import whole_model
from ..training.card import public_name, render_card
from ..training.fit import Run
from ..training.hub import Publisher
from ..training.plan import Plan
from ..training.settings import Settings
from .base import Task
from .labelled import metrics_on

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """What all models of a run share. `dtype` is the precision in which the finished ones are judged."""

    task: Task
    settings: Settings
    plan: Plan
    config: DetectorConfig
    backbone_tokenizer: Any
    dtype: str

    def train(self, args: Any, train_rows: Labelled, dev_rows: Labelled, resume: Path | None) -> dict[str, Any] | None:
        """Returns the dev metrics, in the main process."""
        settings, config, output = self.settings, deepcopy(self.config), Path(args.output_dir)
        publisher = Publisher(args) if args.push_to_hub and args.process_index == 0 else None
        args.push_to_hub = False

        def write_card(folder: Path, summary: dict[str, Any] | None) -> None:
            model_id, data = publisher.repo_id if publisher else str(output), _describe_data(train_rows, dev_rows)
            card = render_card(model_id, config, settings, args, data, self.task.caveat(settings), summary)
            write_text(folder / "README.md", card)

        def on_checkpoint(checkpoint: Path) -> None:
            write_card(checkpoint, None)
            save_code(checkpoint)
            if publisher:
                publisher.push_checkpoint(checkpoint)

        metrics = metrics_on(self.task, config.heads, dev_rows)
        run = Run(settings, args, config, self.backbone_tokenizer, self.plan, train_rows, dev_rows, metrics)
        run_figures = run.train(resume, on_checkpoint)
        if args.process_index != 0:
            return None

        with whole_model(output) as folder:
            run.finished_model().save_pretrained(folder)
            run.tokenizer.save_pretrained(folder)
            save_code(folder)
            record_seen(folder, train_rows.texts + dev_rows.texts)
            # The final thresholds and figures come from the saved model, by the path that its users take.
            scorer = Scorer.load(folder, args.device, self.dtype)
            logits, dev_sample = score_labelled(scorer, dev_rows, "Dev")
            heads = fit_on_dev(config.heads, dev_rows.gold, logits)
            for own in (config, scorer.config):
                own.set_heads(heads)
            scorer.config.save_pretrained(folder)
            _, train_sample = score_labelled(scorer, train_rows.take(map_rows(train_rows)), "Train")
            title, samples = f"{output.resolve().name} on its dev rows", [train_sample, dev_sample]
            summary = write_results(
                folder / "results", title, heads, dev_rows, logits, samples, metrics, settings.slice_by, run_figures
            )
            write_card(folder, summary)
        logger.info("The model is in %s, and its report in %s.", output, output / "results" / "report.html")
        if publisher:
            publisher.push_model(output)
            logger.info("Pushed to %s.", publisher.repo_id)
        return summary


def _describe_data(train_rows: Labelled, dev_rows: Labelled) -> str:
    train, dev = (rows.texts[0].row.source for rows in (train_rows, dev_rows))
    origin = "from the same file" if dev == train else f"of {public_name(dev)}"
    return f"Trained on {len(train_rows):,} rows of {public_name(train)}. The {len(dev_rows):,} dev rows are {origin}."
