"""`train`, for every task. The recipes take the same steps."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import astuple
from functools import partial
from os import PathLike
from types import TracebackType
from typing import Self

from transformers import PreTrainedModel, TrainerCallback

from ..data.io.contexts import with_contexts
from ..data.io.reader import Data, Example, read_as, read_examples
from ..errors import InputError
from ..inference.detector import Detector, scorer_of
from ..inference.ensemble import run_where_it_fits
from ..inference.model_folders import trust_remote_code_of
from ..inference.scorer import Scorer
from ..output.directory import OutputDir, interrupted_run
from ..output.model_files import has_evaluated_model
from ..settings.validation import Options
from ..tasks.base import Plan
from ..tasks.options import resolve_options
from ..tasks.prepare import inherited_settings, plan_heads, text_columns
from ..training.arguments import DetectorArguments
from ..training.distillation import distillation_plan
from ..training.distributed import on_main_process
from ..training.language import default_backbone
from ..training.starting_point import starting_point
from ..training.trainer import DetectorTrainer
from ..utils.devices import free_memory, share_cores
from ..utils.out_of_memory import explain_out_of_memory
from ..utils.processes import preserving_global_state
from .answers import TestAnswers
from .folds import Fold, Folds

# For the steps around training, such as reading the rows and merging adapters. The trainer has its own.
MEMORY_ADVICE = "Close other programs and run the same command again, or use a smaller backbone or fewer rows."


def _training_files(train_file: Data) -> list[Data]:
    """Return each file or table that `train_file` gives. A list of rows is one table."""
    if train_file is None:
        return []
    is_several = (
        isinstance(train_file, list | tuple) and train_file and not isinstance(train_file[0], Mapping | Example)
    )
    return list(train_file) if is_several else [train_file]


class Run:
    """One training run, as steps that a script takes in turn. `with hf_detect.recipe(TASK) as run` gives one.

    Call `load`, then `build_heads`, then train and save a `DetectorTrainer` for each of `folds`, and then `submit`.
    Do so inside the `with` block, which locks the output folder.

    Args:
        task_name: The name of the task, such as `custom` or `pan`.
        options: The flags of `hf-detect train`, by their names. `output_dir` is required.

    Attributes:
        model: The backbone or finished detector that the run starts from. `load` may change the default one.
        task: The `Task`, whose fields hold the flags that only this task has.
        args: The `DetectorArguments`, merged from the task's defaults, the YAML config and the flags.
        output: The output folder.
    """

    def __init__(self, task_name: str, options: Mapping[str, object]) -> None:
        share_cores()
        resolved = resolve_options(task_name, options)
        if "output_dir" not in resolved.arguments:
            raise InputError("Give --output_dir, the folder that will hold the finished model.")
        self.task = resolved.task
        self.args = DetectorArguments(**resolved.arguments)
        self.args.check_conflicts()
        self.output = self.args.output_path
        self._settings = resolved.run
        self.model = resolved.run.model_name_or_path
        if isinstance(self.model, PreTrainedModel):  # a trainer would change the caller's model in place
            self.model = deepcopy(self.model)
        self._chooses_backbone = resolved.has_default_backbone and self.task.has_default_rules
        teacher = resolved.run.teacher
        self._teachers = list(teacher) if isinstance(teacher, list | tuple) else [teacher]
        self._teacher: Scorer | None = None
        self._unlabelled: list[Example] = []
        self._answers: TestAnswers | None = None

    @property
    def _inputs(self) -> list[object]:
        """The settings' values that may name a file or folder which the run reads."""
        run = self._settings
        files = [run.config, *_training_files(run.train_file), run.dev_file, run.test_file, run.unlabelled_file]
        named = [*files, self.model, *self._teachers, self.args.mlm_model, *astuple(self.task)]
        return [value for value in named if isinstance(value, str | PathLike)]

    def __enter__(self) -> Self:
        def claim_output() -> None:
            out = held.enter_context(OutputDir.open(self.output, self._inputs, self.args.overwrite_output_dir))
            out.check_can_train(self.args.resume_from_checkpoint, self._settings.folds)

        with ExitStack() as held:
            held.enter_context(explain_out_of_memory(MEMORY_ADVICE))
            on_main_process(self.args, claim_output)
            if self._settings.trust_remote_code:
                trust_remote_code_of([self.model, *self._teachers])
            self._start = starting_point(self.model)
            self._held = held.pop_all()
        return self

    def __exit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._held.__exit__(error_type, error, traceback)

    def _args_for(self, teacher: Scorer | None) -> DetectorArguments:
        """Return the arguments, with those filled in that come from the task, a warm start or the teacher."""
        config = teacher.config if teacher else None
        return self.args.with_changes(**inherited_settings(self.task, self.args, self._start.warm_start, config))

    def load(self) -> tuple[list[Example], list[Example] | None]:
        """Read the run's files, and return the training rows and the dev rows, which are `None` without a dev file.

        The test file is read too, so that its faults show before training.
        """
        settings = self._settings
        warm_start = self._start.warm_start
        if settings.unlabelled_file is not None and not self._teachers:
            raise InputError("--unlabelled_file needs a --teacher to score its texts.")
        if settings.train_file is None and (settings.unlabelled_file is None or settings.folds > 1):
            raise InputError("Give --train_file, the labelled rows to learn from.")
        if self._teachers:
            self._teacher = self._load_teacher()
        args = self._args_for(self._teacher)
        columns = text_columns(self.task, args, warm_start)

        def read(data: Data, role: str, *other_columns: str) -> list[Example]:
            data = read_as(data, settings.encoding, settings.sheet)
            return read_examples(data, [*columns, *other_columns], name=f"the {role} data")

        files = _training_files(settings.train_file)
        roles = ["training"] if len(files) == 1 else [f"training {number}" for number in range(1, len(files) + 1)]
        train = [example for file, role in zip(files, roles, strict=True) for example in read(file, role)]
        if settings.unlabelled_file is not None:
            self._unlabelled = read(settings.unlabelled_file, "unlabelled", *self.task.text_columns)
        dev = None if settings.dev_file is None else read(settings.dev_file, "dev")
        if settings.test_file is not None:
            test = read(settings.test_file, "test")
            contexts = args.context_column or (warm_start.config.context_columns if warm_start else None)
            self.task.check_test_file(list(with_contexts(test, contexts)))
            self._answers = TestAnswers(self.task, test, self.output)
            on_main_process(self.args, partial(self._answers.check, self._inputs))
        if self._chooses_backbone:
            self._choose_backbone([*train, *self._unlabelled])
        return train, dev

    def _choose_backbone(self, examples: list[Example]) -> None:
        """Replace the default backbone by a multilingual one if the texts need it, or the interrupted run had that."""
        earlier = interrupted_run(self.output, self.args.resume_from_checkpoint, self.args.overwrite_output_dir)
        self.model = default_backbone(self.model, examples, earlier)
        self._start = starting_point(self.model)

    def build_heads(self, train: list[Example]) -> Plan:
        """Return the `Plan` of the heads and their losses. In distillation, this is when the teacher scores the texts.

        Args:
            train: The training rows from `load`.
        """
        warm_start = self._start.warm_start
        if not self._teachers:
            return plan_heads(self.task, self._args_for(None), warm_start, train)
        teacher = self._teacher or self._load_teacher()
        self._teacher = None  # its memory is needed for training
        names = teacher.folders if isinstance(self._teachers[0], Detector) else self._teachers
        args = self._args_for(teacher)
        return distillation_plan(teacher, list(map(str, names)), self.task, warm_start, args, train, self._unlabelled)

    def _load_teacher(self) -> Scorer:
        if any(isinstance(teacher, Detector) for teacher in self._teachers):
            if len(self._teachers) > 1:
                raise InputError("Give several teachers by their folders, or as one Detector.")
            return scorer_of(self._teachers[0])
        return run_where_it_fits(self._teachers, self.args.device, self.args.evaluation_dtype, lambda scorer: scorer)

    def folds(self, plan: Plan, train: list[Example], dev: list[Example] | None) -> Iterator[Fold]:
        """Yield what the trainer needs for each model that is to be trained: one, unless `--folds` asks for more.

        Each has the `args`, `plan`, `train_dataset` and `eval_dataset` of a `DetectorTrainer`. Folds that an earlier
        run finished are skipped, and after the last, all are joined as an ensemble. Delete the trainer at the end of
        each turn of the loop, so that its memory is freed for the next.

        Args:
            plan: The plan from `build_heads`.
            train: The training rows from `load`.
            dev: The dev rows from `load`.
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
            args = self.args
            answer = partial(run_where_it_fits, [self.output], args.device, args.evaluation_dtype, self._answers.write)
            on_main_process(args, answer)

    def run_all_steps(self, callbacks: Sequence[TrainerCallback] = ()) -> None:
        """Take all the steps in turn, as `hf-detect train` does.

        Args:
            callbacks: Callbacks for the trainer of each fold.
        """
        train, dev = self.load()
        for fold in self.folds(self.build_heads(train), train, dev):
            trainer = DetectorTrainer(self.model, task=self.task, **fold._asdict(), callbacks=list(callbacks))
            trainer.train()
            trainer.save_model()
            del trainer  # its memory is needed for what follows
        self.submit()


def train_unless_finished(task_name: str, options: Options, out: OutputDir) -> None:
    """Train a model as one step of a longer job. It resumes where it stopped, and leaves no checkpoints."""
    if not (out.is_finished and has_evaluated_model(out.path)):
        placement = {"output_dir": out.path, "overwrite_output_dir": True, "resume_from_checkpoint": out.can_resume}
        with Run(task_name, options | placement) as run:
            run.run_all_steps()
        out.mark_finished()  # before the checkpoints go, or a kill would have it trained again
    out.remove_checkpoints()
    out.remove_checkpoints_of_folds()


@preserving_global_state()
def train(task_name: str, *, callbacks: Sequence[TrainerCallback] | None = None, **options: object) -> Detector | None:
    """Fine-tune a detector and save it with its metrics, report and model card, as `hf-detect train` does.

    Args:
        task_name: The name of the task: `custom` for your own labels, `machine`, `pan`, `exist`, or that of a `Task`
            that you have defined.
        callbacks: `transformers` callbacks for the trainer.
        **options: The flags of `hf-detect train`, such as `train_file`, `model_name_or_path` and any field of
            `TrainingArguments`. `output_dir` is required. A file may also be a DataFrame, a Dataset or a list of dicts,
            and `train_file` may be a list of any of these.

    Returns:
        The finished detector, which is also in `output_dir`. Under `accelerate launch`, the main process gets it and
        the others get `None`.
    """
    with Run(task_name, options) as run:
        run.run_all_steps(callbacks or ())
        if run.args.process_index != 0:
            return None
        return run_where_it_fits([run.output], run.args.device, run.args.evaluation_dtype, Detector)
