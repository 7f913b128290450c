"""Train an EXIST sexism detector: the paper's system for one subtask, or by default one model for all three.

    accelerate launch recipes/exist.py --config recipes/configs/exist-all.yaml \
        --train_file EXIST2025_training.json --dev_file EXIST2025_dev.json --test_file EXIST2025_test_clean.json

It takes the flags of `hf-detect train exist`, and gives the same weights. Copy it, and change the loss.
"""

import os

os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages speed up a CPU; torch reads this as it starts

from torch import Tensor, nn

from hf_detect import DetectorTrainer, recipe


class ExistTrainer(DetectorTrainer):
    """The trainer with its loss written out, as the place to change it."""

    # Lets a batch run as micro-batches, which need less padding. Remove it if your loss compares rows.
    loss_is_row_mean = True

    def compute_loss(
        self,
        model: nn.Module,
        inputs: dict,
        return_outputs: bool = False,
        num_items_in_batch: Tensor | int | None = None,
    ) -> Tensor | tuple:
        """Return the mean loss over these rows. `inputs` also has the file's other columns, such as `lang`."""
        _, outputs = super().compute_loss(model, inputs, return_outputs=True)
        # `inputs["labels"]` holds the shares of the votes. Intention and categories count by a row's share of YES.
        # `outputs.head_losses` has each subtask's loss, and `outputs.head_logits` what they came from.
        loss = outputs.row_losses.mean()
        return (loss, outputs) if return_outputs else loss


def main() -> None:
    """Train, save, and answer the test file."""
    # Parse: flags win over --config, and that over EXIST's defaults.
    with recipe("exist") as run:
        # Load: without --dev_file there are no dev rows yet, and the trainer splits some off.
        train_dataset, eval_dataset = run.load()

        # Build the heads: one for each subtask that --task names. `plan.losses` holds their weights and smoothing.
        plan = run.build_heads(train_dataset)

        # There is one fold, unless --folds asks for several models.
        for fold in run.folds(plan, train_dataset, eval_dataset):
            trainer = ExistTrainer(
                model=run.model,
                args=fold.args,
                train_dataset=fold.train_dataset,
                eval_dataset=fold.eval_dataset,
                task=run.task,
                plan=fold.plan,
            )
            trainer.train()

            # Save: also fits the decoding that scores best in ICM, and writes the report and the card.
            trainer.save_model()
            del trainer  # frees the device for the next model

        # Submit: answer --test_file, hard and soft, in the organisers' folder under results.
        run.submit()


if __name__ == "__main__":
    main()
