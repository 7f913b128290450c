"""Fitting the decision rule to calibration rows. Each fit writes its result into the scorer's config."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from ...data.io.reader import Example
from ...data.io.rows import normalize_name
from ...data.labels.gold import LabelledRows, has_label
from ...data.splits import GROUP_COLUMN, group_column_of, related_rows
from ...errors import InputError
from ...evaluation.calibration import MIN_ROWS, calibration_error, fit_heads, has_one_answer
from ...evaluation.collapse import find_collapse, is_like_guessing
from ...evaluation.fpr_threshold import Negatives, all_as_negatives, negative_examples, split_off_negatives
from ...evaluation.length_thresholds import fit_fpr_thresholds, negative_scores
from ...evaluation.metrics import Outcome
from ...evaluation.precision_threshold import ThresholdCurve, fit_recall_threshold
from ...inference.scorer import Logits, Scorer
from ...model.answers import are_unfamiliar
from ...model.familiar import fit_familiar
from ...model.prose import as_judged
from ...model.scope import fit_scope, passage_length, reasons_outside
from ...model.settings import DetectorSettings
from ...model.windows import cleaned
from ...tasks.rows import check_columns
from .record import CalibrationResults
from .target import Target

# With fewer negative or positive rows, a good model may look like guessing by chance.
MIN_ROWS_TO_JUDGE = 30


class Calibration:
    """One calibration of a scorer, whose config it changes, on some rows. Rows without gold labels are all negative.

    Attributes:
        results: What has been fitted so far.
    """

    def __init__(
        self, scorer: Scorer, rows: LabelledRows, group_column: str | None, positive_texts: Sequence[str] = ()
    ) -> None:
        self.results = CalibrationResults()
        self._scorer = scorer
        self._config = scorer.config
        self._before = deepcopy(scorer.config)
        self._rows = rows
        self._group_column = group_column
        self._positive_texts = positive_texts
        if self._config.judges_authorship and not self._config.context_columns:
            self._config.prose_only = True  # until now it gave the scores of its own pipeline
        self._texts = as_judged(self._config, [example.text for example in rows.examples])
        self._scored: Logits | None = None

    def fit(self, target: Target | None) -> None:
        """Fit the rule for this target. Without one, fit only the temperatures, the tags' thresholds and the scope."""
        config = self._config
        config.forget_threshold()
        config.scope = fit_scope(self._texts)
        if not config.long_words and not config.is_about_authorship:  # it has no record of its training texts
            config.long_words = config.scope["max_words"]
            config.passage_words = passage_length(self._texts)

        if target is None:
            self._fit_temperatures(self._rows)
        elif target.name == "target_fpr":
            self._fit_fpr(target)
        else:
            self._fit_on_all_rows(target)
        if target is not None and target.name != "threshold":
            self._check_has_learnt()
            setattr(config, target.name, target.value)
            self._note({target.name: target.value})
        if config.main_head.can_flag:
            self._note_scope()
            self._note_rates()

    def _check_has_learnt(self) -> None:
        """Refuse a promise for a model that only guesses, or that failed in training and does no better here."""
        config = self._config
        main = config.main_head
        if self._rows.gold:
            logits = self._logits()
            outcome = Outcome.of(main, self._rows.gold[main.name], logits.decide(config.heads)[main.name])
            positives = main.is_positive(outcome.gold).sum()
            fewest = min(positives, len(outcome.rows) - positives)
            if (config.collapse and fewest) or (fewest >= MIN_ROWS_TO_JUDGE and is_like_guessing(main, outcome)):
                collapse = find_collapse(config.heads, self._rows, logits)
                config.collapse = collapse["problem"] if collapse and collapse["head"] == main.name else None
        if config.collapse:
            raise InputError(f"{config.collapse} No error rate is promised for it. Train it again, on more labels.")

    def _note(self, entries: dict[str, float]) -> None:
        self.results.update(cast(CalibrationResults, entries))

    def _logits(self, examples: Sequence[Example] | None = None) -> Logits:
        """Return the logits of some of the rows, or of all, under no scope. They are scored once, on the first call."""
        if self._scored is None:
            config = deepcopy(self._config)
            config.scope = None
            config.familiar = None
            self._scored = replace(self._scorer, config=config).logits(self._texts, embed=range(len(self._texts)))
        if examples is None:
            return self._scored
        index = {id(example): row for row, example in enumerate(self._rows.examples)}
        return self._scored.take([index[id(example)] for example in examples])

    def _in_scope_of(self, config: DetectorSettings, logits: Logits) -> Logits:
        """Return the logits with those texts marked as out of scope that a model with this config would not judge."""
        reasons = [list(of_text) for of_text in logits.reasons]
        if config.scope:
            clean = partial(cleaned, self._scorer.tokenizer)
            for of_text, text in zip(reasons, logits.texts, strict=True):
                of_text.extend(reasons_outside(config.scope, text, clean))
        for row in np.flatnonzero(are_unfamiliar(config, logits.values.numpy(), logits.embeddings, logits.texts)):
            reasons[row].append("unfamiliar")
        return replace(logits, reasons=reasons)

    def _is_positive(self, rows: LabelledRows) -> np.ndarray:
        """Return a mask of the rows that have a hard label which is not the negative class."""
        main = self._config.main_head
        if not rows.gold:
            return np.zeros(len(rows), dtype=bool)
        hard = rows.gold[main.name].hard
        return has_label(hard) & main.is_positive(hard > 0)

    def _fit_familiar(self, of_short_texts: dict[int, np.ndarray]) -> None:
        is_positive = self._is_positive(self._rows)
        embeddings = self._logits().embeddings
        if self._positive_texts:
            more = self._scorer.logits(self._positive_texts, embed=range(len(self._positive_texts)))
            embeddings = np.concatenate([embeddings, more.embeddings])
            is_positive = np.concatenate([is_positive, np.ones(len(more.texts), dtype=bool)])
        self._config.familiar = fit_familiar(embeddings, of_short_texts, is_positive)

    def _set_threshold(self, accuse_below: float, **bands: list[list[float]] | None) -> None:
        main, *others = self._config.heads
        self._config.set_heads([main.with_fitted(accuse_below=accuse_below, is_two_sided=True, **bands), *others])
        self.results["threshold"] = 1 - accuse_below
        self.results["accuse_below"] = accuse_below

    def _fit_temperatures(self, rows: LabelledRows) -> None:
        heads = self._config.heads
        main = heads[0]
        _check_enough(has_label(rows.gold[main.name].hard).sum())
        logits = self._logits(rows.examples).values
        fitted_heads, held_out_error = fit_heads(heads, rows, logits)
        self._config.set_heads(fitted_heads)
        self.results["temperature_rows"] = len(rows)
        self._note({f"{head.name}_temperature": head.fitted.temperature for head in fitted_heads})
        if not has_one_answer(main, rows.gold[main.name]):
            self.results["calibration_error_before"] = calibration_error(heads, rows, logits)
            self.results["calibration_error_after"] = held_out_error

    def _negatives_for(self, target: Target) -> Negatives:
        """Return the rows for a bound on false positives, after fitting the temperatures if the rows have labels."""
        rows = self._rows
        heads = self._config.heads
        main = heads[0]
        bound_by = target.bound_by
        if bound_by:
            check_columns(rows, [bound_by], "--bound_by")
        if bound_by and normalize_name(bound_by) == normalize_name(self._group_column or GROUP_COLUMN):
            group_column = None  # rows of one kind of writer are not versions of one text
        else:
            group_column = group_column_of(rows, self._group_column)
        if not rows.gold:
            return all_as_negatives(main, rows.examples, target.value, group_column, bound_by)

        # Where no temperature changes the order of the texts, the same rows can serve both fits.
        is_overridden = any(head.detects and head.fitted.override_threshold for head in heads)
        if (main.is_multi_label or len(main.classes) == 2) and not is_overridden:
            negatives = all_as_negatives(main, negative_examples(main, rows), target.value, group_column, bound_by)
        else:
            rows, negatives = split_off_negatives(main, rows, target.value, group_column, bound_by)
        self._fit_temperatures(rows)
        return negatives

    def _fit_fpr(self, target: Target) -> None:
        config = self._config
        negatives = self._negatives_for(target)
        logits = self._logits(negatives.examples)
        scope = fit_scope(logits.texts)
        fitted = fit_fpr_thresholds(self._scorer, config.heads, negatives, logits, scope, target.value)
        scope["max_words"] = fitted.bands[-1].words - 1
        config.scope = scope
        self._fit_familiar(fitted.short_embeddings)

        threshold = min(fitted.by_writer.values())
        has_bands = any(band.threshold != threshold for band in fitted.bands)
        by_length = [[band.words, band.threshold] for band in fitted.bands] if has_bands else None
        # A weak suspicion of abuse is worth a reviewer's look. One about a person's authorship is not.
        clear_above = [[band.words, band.clear_above] for band in fitted.bands] if config.is_about_authorship else None
        self.results["bound_rows"] = len(negatives.examples)
        self._set_threshold(threshold, accuse_short_below=by_length, clear_above=clear_above)
        self._note({f"accuse_below_under_{words}_words": value for words, value in by_length or ()})
        if target.bound_by:
            config.bound_by = target.bound_by
            self.results["bound_by"] = target.bound_by
            self.results["strictest"] = min(fitted.by_writer, key=lambda writer: fitted.by_writer[writer])

    def _fit_on_all_rows(self, target: Target) -> None:
        """Set the threshold for a precision or a recall, or by hand. The temperatures stay as they are."""
        config = self._config
        _check_enough(len(self._rows))
        self._fit_familiar({})
        if target.name == "threshold":
            self._set_threshold(1 - target.value)
            return

        rows = self._independent_rows()
        logits = self._in_scope_of(config, self._logits(rows.examples))
        scores = negative_scores(config.heads, logits)
        is_positive = self._is_positive(rows)
        if target.name == "target_recall":
            self.results["bound_rows"] = int(is_positive.sum())
            self._set_threshold(
                fit_recall_threshold(scores[is_positive], logits.out_of_scope[is_positive], target.value)
            )
            return
        is_judged = ~logits.out_of_scope
        curve = ThresholdCurve.of(scores[is_judged], is_positive[is_judged])
        point = curve.loosest_for(target.value)
        self.results["bound_rows"] = len(rows)
        self._set_threshold(float(curve.thresholds[point]))
        self.results["precision_on_these_rows"] = curve.true_positives[point] / curve.flagged[point]
        self.results["caught_on_these_rows"] = curve.true_positives[point] / is_positive.sum()
        self.results["share_not_innocent"] = float(is_positive.mean())

    def _independent_rows(self) -> LabelledRows:
        """Return the rows that have a label, and of related ones only the first."""
        main = self._config.main_head
        rows = self._rows.without(
            ~has_label(self._rows.gold[main.name].hard), f"for having no hard label for {main.name!r}"
        )
        groups = related_rows(rows.examples, group_column_of(rows, self._group_column))
        _, first_of_each_group = np.unique(groups, return_index=True)
        return rows.without(~np.isin(np.arange(len(rows)), first_of_each_group), "as related rows count once")

    def _note_scope(self) -> None:
        scope = self._config.scope
        assert scope is not None
        self.results["languages"] = ", ".join(scope["languages"])
        self.results["min_words"] = scope["min_words"]
        self.results["max_words"] = scope["max_words"]

    def _note_rates(self) -> None:
        """Record the recall, the false positives and the abstentions on the rows, by the old rule and by the new."""
        rows = self._rows
        main = self._config.main_head
        is_positive = self._is_positive(rows)
        is_negative = has_label(rows.gold[main.name].hard) & ~is_positive if rows.gold else ~is_positive
        is_flagged = {}
        is_uncertain = {}
        for time, config in (("before", self._before), ("after", self._config)):
            decision = self._in_scope_of(config, self._logits()).decide(config.heads)[main.name]
            is_uncertain[time] = decision.uncertain.numpy()
            is_flagged[time] = main.is_positive(decision.chosen).numpy() & ~is_uncertain[time]
        for name, mask in (("recall", is_positive), ("false_positive_rate", is_negative)):
            if mask.any():
                self._note({f"{name}_{time}": float(flags[mask].mean()) for time, flags in is_flagged.items()})
        self._note({f"uncertain_share_{time}": float(mask.mean()) for time, mask in is_uncertain.items()})


def _check_enough(count: int) -> None:
    if count < MIN_ROWS:
        raise InputError(f"Only {count} unseen labelled rows are left to fit on. Add at least {MIN_ROWS - count} more.")
