"""A list in the class's body is shared by all episodes, though each episode is thrown away."""

import os

import numpy as np
from kit import blame, paced


class Episode:
    observations = []

    def __init__(self):
        self.rewards = []

    def add(self, observation, reward):
        self.observations.append(observation)
        self.rewards.append(reward)


def play():
    episode = Episode()
    for step in range(30):
        episode.add(np.full((4, 84, 84), step, np.uint8), 1.0)
    return sum(episode.rewards)


blame(os.getpid())
returns = [play() for _ in paced()]
