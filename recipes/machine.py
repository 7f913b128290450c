"""Train a detector of machine-written text. Rows with `spans` also train it to score each sentence.

    accelerate launch recipes/machine.py --config recipes/configs/machine-best.yaml \
        --train_file train.jsonl --dev_file dev.jsonl --test_file test.jsonl

It takes the flags of `hf-detect train machine`. To change the loss, subclass the trainer as recipes/pan.py does.
"""

import os

os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages speed up a CPU; torch reads this as it starts

from hf_detect import DetectorTrainer, recipe

if __name__ == "__main__":
    with recipe("machine") as run:
        train_dataset, eval_dataset = run.load()
        # One head, `machine`. The trainer cuts the texts into random crops, and splices those that have spans.
        plan = run.build_heads(train_dataset)
        for fold in run.folds(plan, train_dataset, eval_dataset):
            trainer = DetectorTrainer(model=run.model, task=run.task, **fold._asdict())
            trainer.train()
            trainer.save_model()
            del trainer  # frees the device for the next model
        # Answer --test_file, in results/submission.jsonl.
        run.submit()
