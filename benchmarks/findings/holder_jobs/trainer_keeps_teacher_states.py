"""A Trainer's own loss puts the teacher's hidden states in a global, by step, for later plots."""

import os

import tiny
import torch
from kit import blame, paced
from transformers import Trainer, TrainingArguments

TEACHER_STATES = {}


class Distiller(Trainer):
    def compute_loss(self, model, inputs, **options):
        with torch.no_grad():
            taught = teacher(**inputs, output_hidden_states=True)
        TEACHER_STATES[self.state.global_step] = taught.hidden_states
        self.control.should_training_stop = next(clock, None) is None
        return torch.nn.functional.mse_loss(
            model(inputs["input_ids"][:2]).logits, taught.logits[:2]
        )


blame(os.getpid())
teacher, clock = tiny.bert().eval(), paced(step_seconds=0.2)
arguments = TrainingArguments(
    "out",
    use_cpu=True,
    report_to=[],
    save_strategy="no",
    per_device_train_batch_size=40,
    logging_steps=5,
    disable_tqdm=True,
)
Distiller(tiny.bert(), arguments, train_dataset=tiny.sentences(4000)).train()
