"""A callback that runs on rank 0 alone puts a tensor into JSON. The other rank loses its peer."""

import json
from pathlib import Path

import tiny
from torch.distributed.elastic.multiprocessing.errors import record
from transformers import Trainer, TrainerCallback, TrainingArguments
from truth import accept


class SaveNorm(TrainerCallback):
    def on_save(self, args, state, control, model, **_):
        if state.is_world_process_zero:
            figures = {"step": state.global_step, "norm": model.classifier.weight.norm()}
            accept("exception", "json")
            Path(args.output_dir, "norm.json").write_text(json.dumps(figures))  # fault: json


@record
def main():
    arguments = TrainingArguments(
        "out", use_cpu=True, ddp_backend="gloo", report_to=[], save_steps=60
    )
    rows = tiny.sentences(2000)
    Trainer(tiny.bert(), arguments, train_dataset=rows, callbacks=[SaveNorm()]).train()


main()
