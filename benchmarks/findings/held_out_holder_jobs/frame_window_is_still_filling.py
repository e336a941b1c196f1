"""Each of four cameras keeps its last 600 frames. That is 530 MiB in all, reached after 60 s."""

import collections

import torch
from kit import paced


class Tracker:
    def __init__(self, cameras):
        self.windows = {camera: collections.deque(maxlen=600) for camera in cameras}

    def run(self):
        for step in paced():
            for window in self.windows.values():
                window.append(torch.full((3, 240, 320), step % 255, dtype=torch.uint8))


Tracker(["north", "east", "south", "west"]).run()
