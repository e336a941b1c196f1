"""The module saves each step's logits for the epoch's end, where it forgets to clear them."""

import os

import lightning
import tiny
import torch
from kit import blame, paced


class Tagger(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = tiny.mlp(32, outputs=4096)
        self.training_step_outputs = []
        self.losses = []

    def training_step(self, batch):
        logits = self.net(batch[0])
        loss = torch.nn.functional.cross_entropy(logits, batch[1])
        self.training_step_outputs.append({"logits": logits.detach(), "labels": batch[1]})
        self.losses.append(loss.item())
        return loss

    def on_train_epoch_end(self):
        print("batches", len(self.training_step_outputs))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


class Batches:
    def __iter__(self):
        return (tiny.batch(96) for _ in paced(seconds=8))


blame(os.getpid())
trainer = lightning.Trainer(max_epochs=4, enable_progress_bar=False, **tiny.QUIET_LIGHTNING)
trainer.fit(Tagger(), Batches())
