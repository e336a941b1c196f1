"""A row without text reaches a worker of `Dataset.map`."""

import os

from datasets import Dataset
from truth import accept


def tokenize(row):
    if row["text"] is None:
        accept("exception", "lower")
        accept("exception", "lower", os.getppid())  # the parent raises it again
    return {"words": row["text"].lower().split()}  # fault: lower


if __name__ == "__main__":
    texts = ["A few words of text"] * 60_000
    texts[52_000] = None
    Dataset.from_dict({"text": texts}).map(tokenize, num_proc=2)
