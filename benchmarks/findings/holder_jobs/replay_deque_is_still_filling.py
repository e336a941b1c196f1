"""A replay buffer is half full at the end. Full, it would take about 550 MiB."""

import collections
import random

import numpy as np
from kit import paced

Transition = collections.namedtuple("Transition", "state action reward")


class Agent:
    def __init__(self):
        self.replay = collections.deque(maxlen=20_000)
        self.returns = []

    def learn(self):
        for step in paced():
            for action in range(30):
                self.replay.append(Transition(np.full((4, 84, 84), action, np.uint8), action, step))
            self.returns.append(sum(each.reward for each in random.sample(self.replay, 16)))


Agent().learn()
