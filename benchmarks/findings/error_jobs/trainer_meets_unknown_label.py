"""One row has a label past the model's last class. The error is raised deep in torch."""

import tiny
from transformers import Trainer, TrainingArguments
from truth import accept


def main():
    rows = tiny.sentences(1200)
    rows[1000]["labels"] = tiny.CLASSES
    arguments = TrainingArguments(
        "out", use_cpu=True, report_to=[], save_strategy="no", train_sampling_strategy="sequential"
    )
    trainer = Trainer(tiny.bert(), arguments, train_dataset=rows)
    accept("exception", "train")
    trainer.train()  # fault: train


main()
