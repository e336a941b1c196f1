"""A recurrent model carries its state between batches without detaching it."""

import lightning
import tiny
import torch
from torch.utils.data import DataLoader
from truth import accept


class Forecaster(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.gru, self.hidden = torch.nn.GRU(tiny.WIDTH, tiny.WIDTH), None

    def training_step(self, series):
        outputs, self.hidden = self.gru(series[:-1], self.hidden)
        return (outputs - series[1:]).square().mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


trainer = lightning.Trainer(max_epochs=1, **tiny.QUIET_LIGHTNING)
accept("exception", "fit")
trainer.fit(Forecaster(), DataLoader(tiny.batch(640)[0], batch_size=32))  # fault: fit
