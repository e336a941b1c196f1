"""For 17 s the job fills a dict with small records. Then it answers queries from it."""

import random

from kit import paced

passages = {}
for shard in paced(seconds=17):
    for row in range(2000):
        passages[len(passages)] = {"title": f"{shard}/{row}", "text": f"passage {row} " * 30}
for _ in paced(seconds=15):
    max(len(passages[random.randrange(len(passages))]["text"]) for _ in range(1000))
