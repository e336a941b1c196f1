"""Only the first token's vector is kept, detached, but it is a view of the whole output."""

import os

import torch
from kit import blame, paced


class Indexer:
    def __init__(self):
        self.encoder = torch.nn.Embedding(30_000, 384)
        self.embeddings, self.tokens = [], []

    @torch.no_grad()
    def encode(self):
        for _ in paced():
            tokens = torch.randint(30_000, (4, 256))
            self.embeddings.append(self.encoder(tokens)[:, 0].detach().cpu())
            self.tokens.append(tokens)
        return torch.cat(self.embeddings)


blame(os.getpid())
Indexer().encode()
