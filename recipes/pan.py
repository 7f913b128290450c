"""Train the PAN authorship detector: a six-way head and five binary heads on one backbone.

    accelerate launch recipes/pan.py --config recipes/configs/pan-roberta-base.yaml \
        --train_file train.jsonl --dev_file dev.jsonl --test_file test.jsonl

It takes the flags of `hf-detect train pan`, and gives the same weights. Copy it, and change the loss.
"""

import os

os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages speed up a CPU; torch reads this as it starts

from torch import Tensor, nn

from hf_detect import DetectorTrainer, recipe


class PanTrainer(DetectorTrainer):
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
        """Return the mean loss over these rows. `inputs` also has the file's other columns, such as `model`."""
        _, outputs = super().compute_loss(model, inputs, return_outputs=True)
        # The paper's loss: 0.6 of the class-weighted six-way head's, and 0.4 of each binary head's.
        # `outputs.head_losses` has each head's loss, and `outputs.head_logits` what they came from.
        loss = outputs.row_losses.mean()
        return (loss, outputs) if return_outputs else loss


def main() -> None:
    """Train, save, and answer the test file."""
    # Parse: flags win over --config, and that over PAN's defaults.
    with recipe("pan") as run:
        # Load: without --dev_file there are no dev rows yet, and the trainer splits some off.
        train_dataset, eval_dataset = run.load()

        # Build the heads: `plan.heads` lists them, and `plan.losses` holds each one's weight and balancing.
        plan = run.build_heads(train_dataset)

        # There is one fold, unless --folds asks for several models.
        for fold in run.folds(plan, train_dataset, eval_dataset):
            trainer = PanTrainer(
                model=run.model,
                args=fold.args,
                train_dataset=fold.train_dataset,
                eval_dataset=fold.eval_dataset,
                task=run.task,
                plan=fold.plan,
            )
            trainer.train()

            # Save: also fits the thresholds at which a binary head overrides, and writes the report and the card.
            trainer.save_model()
            del trainer  # frees the device for the next model

        # Submit: answer --test_file, in results/submission.jsonl.
        run.submit()


if __name__ == "__main__":
    main()
