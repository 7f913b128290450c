"""`train`, for every task. The recipes take the same steps."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..data.io.reader import Text, read_texts
from ..devices import share_cores
from ..errors import InputError
from ..inference.detector import Detector
from ..inference.ensemble import where_it_fits
from ..process_state import leaving_no_trace
from ..training.output_dir import check_output_dir
from ..training.plan import Plan
from ..training.run_setup import plan_heads, text_columns
from ..training.start import start_from
from ..training.trainer import DetectorTrainer
from .folds import Fold, Folds, check_folds_dir
from .options import resolve_options

Rows = list[Text]


class Run:
    """The steps of one training run, in their order.

    Attributes:
        model: The backbone or detector that it starts from.
    """

    def __init__(self, task_name: str, options: dict[str, Any]) -> None:
        share_cores()
        self.task, self._settings, self.args = resolve_options(task_name, options)
        self.model, self.output = self._settings.model_name_or_path, Path(self.args.output_dir)
        check = check_output_dir if self._settings.folds == 1 else check_folds_dir
        check(self.output, self.args.resume_from_checkpoint, self.args.overwrite_output_dir)
        self._start = start_from(self.model)
        self._test_rows: Rows | None = None

    def load(self) -> tuple[Rows, Rows | None]:
        """The training rows and any dev rows. The test file is read too, so that its faults show before training."""
        settings, columns = self._settings, text_columns(self.task, self._start, self.args)
        if settings.train_file is None:
            raise InputError("Give --train_file, the labelled rows to learn from.")
        train = read_texts(settings.train_file, columns, name="the training data")
        dev = None if settings.dev_file is None else read_texts(settings.dev_file, columns, name="the dev data")
        if settings.test_file is not None:
            self._test_rows = read_texts(settings.test_file, columns, name="the test data")
            self.task.check_test_file(self._test_rows)
        return train, dev

    def build_heads(self, train: Rows) -> Plan:
        return plan_heads(self.task, self._start, self.args, train)

    def folds(self, plan: Plan, train: Rows, dev: Rows | None) -> Iterator[Fold]:
        """What the trainer needs for each model that is to be trained: one, unless `--folds` asks for more."""
        if self._settings.folds == 1:
            yield Fold(self.args, plan, train, dev)
            return
        folds = Folds(self.task, self._start, self._settings.folds, self.args, plan, train, dev)
        yield from folds.unfinished()
        folds.join()

    def submit(self) -> None:
        """Answer the test file, if there is one, into `results` in the output folder."""
        if (rows := self._test_rows) is not None and self.args.process_index == 0:
            where_it_fits(
                [self.output],
                self.args.device,
                self.args.judging_dtype,
                lambda scorer: self.task.answer_test_file(scorer, rows, self.output / "results"),
            )

    def take_every_step(self, callbacks: Sequence[Any] = ()) -> None:
        train, dev = self.load()
        for fold in self.folds(self.build_heads(train), train, dev):
            trainer = DetectorTrainer(self.model, task=self.task, **fold._asdict(), callbacks=list(callbacks))
            trainer.train()
            trainer.save_model()
            del trainer  # its memory is needed for what follows
        self.submit()


@leaving_no_trace()
def train(task_name: str, *, callbacks: Sequence[Any] | None = None, **options: Any) -> Detector | None:
    """`hf-detect train`, with its flags as keyword arguments. A file may be a DataFrame, a Dataset or a list of dicts.

    Returns:
        The finished detector, which is also in `output_dir`. Under `accelerate launch`, only the main process gets it.
    """
    (run := Run(task_name, options)).take_every_step(callbacks or ())
    return (
        where_it_fits([run.output], run.args.device, run.args.judging_dtype, Detector)
        if run.args.process_index == 0
        else None
    )
