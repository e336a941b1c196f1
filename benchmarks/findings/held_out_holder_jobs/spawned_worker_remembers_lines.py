"""A streaming dataset drops duplicates by keeping every line that its worker has seen."""

import itertools
import multiprocessing

import torch
from kit import blame, paced


class UniqueLines(torch.utils.data.IterableDataset):
    def __iter__(self):
        seen, lengths = set(), []
        for number in itertools.count():
            line = f"line {number} of the crawl. " * 14
            if line not in seen:
                seen.add(line)
                lengths.append(len(line))
            if len(lengths) == 2000:
                yield torch.tensor(lengths)
                lengths.clear()


if __name__ == "__main__":
    options = {"num_workers": 1, "multiprocessing_context": "spawn"}
    batches = iter(torch.utils.data.DataLoader(UniqueLines(), None, **options))
    blame(*(worker.pid for worker in multiprocessing.active_children()))
    next(batches)
    for batch in paced(batches):
        batch.max()
