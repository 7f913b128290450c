"""SetFit at its defaults. Those would train on millions of pairs, so the steps are limited."""

import json
import sys

import pandas
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments


def train(folder, train_file, _dev_file, backbone, settings):
    model = SetFitModel.from_pretrained(backbone)
    rows = Dataset.from_pandas(pandas.read_csv(train_file))
    args = TrainingArguments(save_strategy="no", report_to="none", **json.loads(settings))
    Trainer(model=model, args=args, train_dataset=rows).train()
    model.save_pretrained(folder)


def predict(folder, file):
    print(json.dumps(list(SetFitModel.from_pretrained(folder).predict(list(pandas.read_csv(file)["text"])))))


{"train": train, "predict": predict}[sys.argv[1]](*sys.argv[2:])
