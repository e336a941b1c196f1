"""At the first evaluation, F1 at its default of two classes is given four."""

import tiny
from sklearn.metrics import f1_score
from transformers import Trainer, TrainingArguments
from truth import accept


def compute_metrics(output):
    predictions = output.predictions.argmax(-1)
    accept("exception", "f1")
    return {"f1": f1_score(output.label_ids, predictions)}  # fault: f1


arguments = TrainingArguments("out", use_cpu=True, report_to=[], eval_strategy="epoch")
Trainer(
    tiny.bert(),
    arguments,
    train_dataset=tiny.sentences(480),
    eval_dataset=tiny.sentences(64),
    compute_metrics=compute_metrics,
).train()
