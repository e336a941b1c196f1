"""The start of a script that trains a tiny model with our callback, for each framework."""

LIGHTNING = """
import os, time, torch
import lightning as L
from lightning.pytorch import loggers
from runvitals.integrations.lightning import RunvitalsCallback

class Model(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)
    def training_step(self, batch):
        time.sleep(0.1)
        if self.global_step == int(os.environ.get("FAIL_AT", -1)):
            raise ValueError
        loss = self.layer(batch).square().mean()
        if not os.environ.get("LOGS_NOTHING"):
            self.log("loss", loss)
        return loss
    def validation_step(self, batch):
        pass
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)

def fit(callback=None, **settings):
    data = torch.utils.data.DataLoader(torch.randn(20, 4))
    settings = {"max_epochs": 2, "log_every_n_steps": 5, "enable_progress_bar": False} | settings
    callbacks = [callback or RunvitalsCallback()]
    trainer = L.Trainer(callbacks=callbacks, num_sanity_val_steps=0, **settings)
    trainer.fit(Model(), data, data)
    return trainer
"""
TRANSFORMERS = """
import time, torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments
from runvitals.integrations.transformers import RunvitalsCallback

def build(callback=None, **settings):
    model = GPT2LMHeadModel(GPT2Config(vocab_size=64, n_embd=16, n_layer=1, n_head=2))
    model.register_forward_hook(lambda *_: time.sleep(0.1))
    data = [{"input_ids": row, "labels": row} for row in torch.randint(64, (16, 8))]
    settings = {"max_steps": 40, "logging_steps": 10, "use_cpu": True} | settings
    callbacks = [callback or RunvitalsCallback()]
    arguments = TrainingArguments("model", **settings)
    return Trainer(model, arguments, train_dataset=data, eval_dataset=data, callbacks=callbacks)
"""
