"""Rank 0 alone calls `save_checkpoint`, which holds a barrier, while the others train on."""

import lightning
import tiny
import torch
from torch.utils.data import DataLoader, TensorDataset
from truth import accept


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = tiny.mlp()

    def training_step(self, batch):
        tiny.compute()
        return torch.nn.functional.cross_entropy(self.net(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


class SaveEachEpoch(lightning.Callback):
    def on_train_epoch_end(self, trainer, module):
        if trainer.is_global_zero:
            accept("stalled", "save")
            trainer.save_checkpoint("last.ckpt")  # fault: save


trainer = lightning.Trainer(
    devices=3, strategy="ddp", max_epochs=3, callbacks=[SaveEachEpoch()], **tiny.QUIET_LIGHTNING
)
trainer.fit(Classifier(), DataLoader(TensorDataset(*tiny.batch(7200)), batch_size=16))
