"""Train a detector on your own labelled file, with one head for each label column.

    accelerate launch recipes/custom.py --train_file rows.csv --text_column text --label_columns a b --output_dir out

It takes the flags of `hf-detect train custom`. To change the loss, subclass the trainer as recipes/pan.py does.
"""

import os

os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages speed up a CPU; torch reads this as it starts

from hf_detect import DetectorTrainer, recipe

if __name__ == "__main__":
    with recipe("custom") as run:
        train_dataset, eval_dataset = run.load()
        plan = run.build_heads(train_dataset)
        for fold in run.folds(plan, train_dataset, eval_dataset):
            trainer = DetectorTrainer(model=run.model, task=run.task, **fold._asdict())
            trainer.train()
            trainer.save_model()
            del trainer  # frees the device for the next model
        run.submit()
