"""A search throws its tree away after each move, but every node is in its class's registry."""

import itertools
import os
import random

from kit import blame, paced


class Node:
    __slots__ = ("board", "number", "priors")
    registry = {}
    numbers = itertools.count()

    def __init__(self, board):
        self.number, self.board = next(self.numbers), board
        self.priors = [random.random() for _ in range(7)]
        Node.registry[self.number] = self


def search(board):
    leaves = [Node([*board[1:], move % 3]) for move in range(900)]
    return max(leaves, key=lambda leaf: leaf.priors[0]).board


def play():
    openings = {number: (number, str(number)) for number in range(300_000)}
    board, moves = [0] * 42, []
    for turn in paced():
        board = search(board)
        moves.append(openings[turn])


blame(os.getpid())
play()
