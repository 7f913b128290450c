"""`train`, for every task. The recipes take the same steps."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import astuple
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

from transformers import PreTrainedModel

from ..data.io.contexts import with_contexts
from ..data.io.reader import Text, read_as, read_texts
from ..devices import free_memory, share_cores
from ..errors import InputError
from ..inference.detector import Detector, scorer_of
from ..inference.ensemble import where_it_fits
from ..inference.scorer import Scorer
from ..ledger import owning
from ..model_folder import RUN_RECORD, is_evaluated
from ..out_of_memory import naming_lack_of_memory
from ..process_state import leaving_no_trace
from ..training.main_process import on_main_process
from ..training.output_dir import (
    check_is_folder,
    check_output_dir,
    folds_in,
    last_checkpoint,
    remove_checkpoints,
)
from ..training.plan import Plan
from ..training.run_setup import plan_heads, text_columns
from ..training.start import start_from
from ..training.trainer import DetectorTrainer
from .answers import TestAnswers
from .distil import read_like, taught_plan
from .folds import Fold, Folds, check_folds_dir
from .options import resolve_options

Rows = list[Text]
# For the steps around training, such as reading the rows and merging adapters. The trainer has its own.
MEMORY_ADVICE = "Close other programs and run the same command again, or use a smaller backbone or fewer rows."


class Run:
    """The steps of one training run, in their order. They are taken inside `with`, which holds the output folder.

    Attributes:
        model: The backbone or detector that it starts from.
    """

    def __init__(self, task_name: str, options: dict[str, Any]) -> None:
        share_cores()
        self.task, self._settings, self.args = resolve_options(task_name, options)
        self.model, self.output = self._settings.model_name_or_path, Path(self.args.output_dir)
        if isinstance(self.model, PreTrainedModel):  # a trainer would train the caller's own
            self.model = deepcopy(self.model)
        args, settings = self.args, self._settings
        named = [self.model, settings.train_file, settings.dev_file, settings.test_file, options.get("config")]
        self._teachers = list(own) if isinstance(own := settings.teacher, list | tuple) else [own]
        named += [*self._teachers, settings.unlabelled_file, args.mlm_model, *astuple(self.task)]
        self._inputs = [own for own in named if isinstance(own, str | PathLike)]
        self._answers: TestAnswers | None = None
        self._unlabelled: Rows = []
        self._teacher: Scorer | None = None

    def __enter__(self) -> Self:
        with ExitStack() as held:
            held.enter_context(naming_lack_of_memory(MEMORY_ADVICE))
            on_main_process(self.args, lambda: self._claim_output(held))
            self._start = start_from(self.model)
            self._held = held.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._held.__exit__(*exception)

    def _claim_output(self, held: ExitStack) -> None:
        check_is_folder(self.output)
        ledger = held.enter_context(owning(self.output, self._inputs))
        resume, overwrite = self.args.resume_from_checkpoint, self.args.overwrite_output_dir
        if self._settings.folds == 1:
            check_output_dir(ledger, resume, overwrite)
        else:
            check_folds_dir(ledger, self._settings.folds, resume, overwrite)

    def load(self) -> tuple[Rows, Rows | None]:
        """The training rows and any dev rows. The test file is read too, so that its faults show before training."""
        settings = self._settings
        if settings.unlabelled_file is not None and not self._teachers:
            raise InputError("--unlabelled_file needs a --teacher to score its texts.")
        if settings.train_file is None and (settings.unlabelled_file is None or settings.folds > 1):
            raise InputError("Give --train_file, the labelled rows to learn from.")
        if self._teachers:
            self._teacher = self._load_teacher()
            read_like(self._teacher.config, self.task, self._start, self.args)
        columns = text_columns(self.task, self._start, self.args)

        def read(data: Any, role: str, *others: str) -> Rows:
            return read_texts(
                read_as(data, settings.encoding, settings.sheet), [*columns, *others], name=f"the {role} data"
            )

        train = [] if settings.train_file is None else read(settings.train_file, "training")
        if settings.unlabelled_file is not None:
            self._unlabelled = read(settings.unlabelled_file, "unlabelled", *self.task.text_columns)
        dev = None if settings.dev_file is None else read(settings.dev_file, "dev")
        if settings.test_file is not None:
            test = read(settings.test_file, "test")
            earlier = self._start.earlier and self._start.earlier.context_columns
            self.task.check_test_file(list(with_contexts(test, self.args.context_column or earlier)))
            self._answers = TestAnswers(self.task, test, self.output)
            on_main_process(self.args, partial(self._answers.check, self._inputs))
        return train, dev

    def build_heads(self, train: Rows) -> Plan:
        """With a teacher, they are its heads, and it scores all texts here."""
        if not self._teachers:
            return plan_heads(self.task, self._start, self.args, train)

        teacher, self._teacher = self._teacher or self._load_teacher(), None  # its memory is needed for what follows
        names = teacher.folders if isinstance(self._teachers[0], Detector) else self._teachers
        return taught_plan(teacher, list(map(str, names)), self.task, self._start, self.args, train, self._unlabelled)

    def _load_teacher(self) -> Scorer:
        if any(isinstance(own, Detector) for own in self._teachers):
            if len(self._teachers) > 1:
                raise InputError("Give several teachers by their folders, or as one Detector.")
            return scorer_of(self._teachers[0])
        return where_it_fits(self._teachers, self.args.device, self.args.judging_dtype, lambda scorer: scorer)

    def folds(self, plan: Plan, train: Rows, dev: Rows | None) -> Iterator[Fold]:
        """What the trainer needs for each model that is to be trained: one, unless `--folds` asks for more.

        After each turn of the caller's loop, the memory of a trainer that it has deleted is freed.
        """
        if self._settings.folds == 1:
            yield Fold(self.args, plan, train, dev)
            free_memory()
            return
        folds = Folds(self.task, self._start, self._settings.folds, self.args, plan, train, dev)
        for fold in folds.unfinished():
            yield fold
            free_memory()
        on_main_process(self.args, folds.join)

    def submit(self) -> None:
        """Answer the test file, if there is one, into `results` or, if it has the user's ids, `OUTPUT_DIR-answers`."""
        if self._answers is not None:
            args, write = self.args, self._answers.write
            on_main_process(args, partial(where_it_fits, [self.output], args.device, args.judging_dtype, write))

    def take_every_step(self, callbacks: Sequence[Any] = ()) -> None:
        train, dev = self.load()
        for fold in self.folds(self.build_heads(train), train, dev):
            trainer = DetectorTrainer(self.model, task=self.task, **fold._asdict(), callbacks=list(callbacks))
            trainer.train()
            trainer.save_model()
            del trainer  # its memory is needed for what follows
        self.submit()


def train_unless_finished(task_name: str, options: dict[str, Any], folder: Path, inputs: Sequence[str] = ()) -> None:
    """One step of a longer job. It goes on where it stopped, and leaves no checkpoints."""
    with owning(folder, inputs) as ledger:
        if not (ledger.is_finished and is_evaluated(folder)):
            can_resume = bool(last_checkpoint(folder) or (folder / RUN_RECORD).exists())
            own = {"output_dir": folder, "overwrite_output_dir": True, "resume_from_checkpoint": can_resume}
            with Run(task_name, options | own) as run:
                run.take_every_step()
            ledger.set_unfinished(None)  # before the checkpoints go, or a kill would have it trained again
        remove_checkpoints(ledger)
        for fold in folds_in(ledger):
            with owning(fold) as inner:
                remove_checkpoints(inner)


@leaving_no_trace()
def train(task_name: str, *, callbacks: Sequence[Any] | None = None, **options: Any) -> Detector | None:
    """`hf-detect train`, with its flags as keyword arguments. A file may be a DataFrame, a Dataset or a list of dicts.

    Returns:
        The finished detector, which is also in `output_dir`. Under `accelerate launch`, only the main process gets it.
    """
    with Run(task_name, options) as run:
        run.take_every_step(callbacks or ())
        if run.args.process_index != 0:
            return None
        return where_it_fits([run.output], run.args.device, run.args.judging_dtype, Detector)
