"""Ludwig as its guide to fine-tuning suggests, less mixed precision and compiling, which are for GPUs."""

import json
import sys

from ludwig.api import LudwigModel

SUGGESTED = {
    "epochs": 5,
    "batch_size": "auto",
    "learning_rate": 1e-5,
    "learning_rate_scheduler": {"warmup_fraction": 0.2, "decay": "linear"},
    "optimizer": {"type": "adamw"},
}


def train(folder, train_file, dev_file, backbone, settings):
    encoder = {"type": "auto_transformer", "pretrained_model_name_or_path": backbone, "trainable": True}
    config = {
        "input_features": [{"name": "text", "type": "text", "encoder": encoder}],
        "output_features": [{"name": "label", "type": "category"}],
        "trainer": SUGGESTED | json.loads(settings),
    }
    model = LudwigModel(config, backend="local")
    model.train(training_set=train_file, validation_set=dev_file)
    model.save(folder)


def predict(folder, file):
    predictions, _ = LudwigModel.load(folder, backend="local").predict(file)
    print("\n" + json.dumps(list(predictions["label_predictions"])))


{"train": train, "predict": predict}[sys.argv[1]](*sys.argv[2:])
