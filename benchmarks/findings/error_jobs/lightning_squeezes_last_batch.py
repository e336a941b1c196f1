"""The last validation batch has one row, and `squeeze` takes its batch dimension away."""

import lightning
import tiny
import torch
from torch.utils.data import DataLoader, TensorDataset
from truth import accept


class Scorer(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net, self.scores = tiny.mlp(outputs=1), []

    def training_step(self, batch):
        tiny.compute()
        return (self.net(batch[0]).squeeze() - batch[1]).square().mean()

    def validation_step(self, batch):
        self.scores.append(self.net(batch[0]).squeeze())

    def on_validation_epoch_end(self):
        scores = torch.cat(self.scores)  # fault: cat
        self.log("mean_score", scores.mean())
        self.scores.clear()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


def loader(rows):
    return DataLoader(TensorDataset(*tiny.batch(rows)), batch_size=16)


accept("exception", "cat")
lightning.Trainer(max_epochs=2, **tiny.QUIET_LIGHTNING).fit(Scorer(), loader(1600), loader(161))
