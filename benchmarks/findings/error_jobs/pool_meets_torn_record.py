"""One shard of a corpus ends in half a line, and a Pool's worker parses it."""

import json
import multiprocessing
import os

import records
from truth import accept


def count_words(shard):
    lines = [json.dumps({"text": "a few words of text " * 10})] * 40_000
    if shard == 25:
        lines[-1] = lines[-1][:70]
        accept("exception", "parse", module=records)
        accept("exception", "parse", os.getppid(), module=records)  # the parent raises it again
    return sum(len(records.words_of(line)) for line in lines)


if __name__ == "__main__":
    with multiprocessing.get_context("fork").Pool(3) as pool:
        print(sum(pool.imap(count_words, range(60))))
