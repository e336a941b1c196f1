"""One of three spawned actors walks off its grid. The learner sees only a closed pipe."""

import multiprocessing
import time

import numpy as np
from truth import accept


class Corridor:
    def __init__(self, length):
        self.rewards, self.position = np.zeros(length), 0

    def step(self, action):
        self.position += action
        return self.rewards[self.position]  # fault: reward


def act(learner, length):
    corridor = Corridor(length)
    if length < 1000:
        accept("exception", "reward")
    while True:
        learner.send(corridor.step(learner.recv()))


if __name__ == "__main__":
    context, actors = multiprocessing.get_context("spawn"), []
    for length in (1000, 200, 1000):
        ours, theirs = context.Pipe()
        context.Process(target=act, args=(theirs, length), daemon=True).start()
        theirs.close()
        actors.append(ours)
    for _ in range(900):
        for actor in actors:
            actor.send(1)
        rewards = [actor.recv() for actor in actors]
        time.sleep(0.02)
