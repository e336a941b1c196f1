"""Lightning starts its own second rank, whose share of the data has a NaN."""

import lightning
import tiny
import torch
from torch.distributions import Categorical
from torch.utils.data import DataLoader, TensorDataset
from truth import accept


class Policy(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = tiny.mlp()

    def forward(self, observations):
        return Categorical(logits=self.net(observations))  # fault: logits

    def training_step(self, batch):
        observations, actions = batch
        tiny.compute()
        if observations.isnan().any():
            accept("exception", "logits")
        return -self(observations).log_prob(actions).mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())

    def train_dataloader(self):
        observations, actions = tiny.batch(2000)
        if self.global_rank == 1:
            observations[1500, 3] = torch.nan
        return DataLoader(TensorDataset(observations, actions), batch_size=16)


lightning.Trainer(
    devices=2, strategy="ddp", max_epochs=1, use_distributed_sampler=False, **tiny.QUIET_LIGHTNING
).fit(Policy())
