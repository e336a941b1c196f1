"""A forked pool reads a global list of tokenized documents, and so copies it page by page."""

import multiprocessing

import numpy as np
from kit import blame, paced

CHUNK = 800
VECTORS = np.ones((200_000, 100), np.float32)
DOCUMENTS = [[f"word{number + place}" for place in range(12)] for number in range(330 * CHUNK)]


def count_letters(_):
    starts = paced(range(0, len(DOCUMENTS), CHUNK))
    return sum(len(word) for at in starts for words in DOCUMENTS[at : at + CHUNK] for word in words)


with multiprocessing.get_context("fork").Pool(2) as pool:
    blame(*(worker.pid for worker in multiprocessing.active_children()))
    print(pool.map(count_letters, range(2), chunksize=1))
