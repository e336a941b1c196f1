"""A callback means to plot a few examples at the end, and keeps every batch until then."""

import os

import lightning
import tiny
import torch
from kit import blame, paced


class Denoiser(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Conv2d(3, 3, 1)

    def training_step(self, images):
        return torch.nn.functional.mse_loss(self.net(images[:1]), images[:1])

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


class Gallery(lightning.Callback):
    def __init__(self):
        self.examples = {"train": [], "validation": []}
        self.curve = []

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        self.examples["train"].append(batch.cpu())
        self.curve.append(outputs["loss"].item())


blame(os.getpid())
lightning.Trainer(
    max_epochs=1, callbacks=[Gallery()], enable_progress_bar=False, **tiny.QUIET_LIGHTNING
).fit(Denoiser(), (torch.rand(8, 3, 128, 128) for _ in paced()))
