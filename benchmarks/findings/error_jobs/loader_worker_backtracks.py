"""A pattern backtracks without end on one document, in a DataLoader worker that holds the GIL."""

import re

import tiny
from torch.utils.data import DataLoader, Dataset
from truth import accept

PLAIN_WORDS = re.compile(r"(\w+\s?)+")


class Documents(Dataset):
    def __len__(self):
        return 8000

    def __getitem__(self, index):
        text = "a short and plain sentence"
        if index == 2011:
            text = "checksum " + "0123456789abcdef" * 4 + "!"
            accept("stalled", "match")
        is_plain = PLAIN_WORDS.fullmatch(text)  # fault: match
        return len(text) if is_plain else 0


if __name__ == "__main__":
    model = tiny.mlp()
    for _ in DataLoader(Documents(), batch_size=8, num_workers=3):
        tiny.train(model)
