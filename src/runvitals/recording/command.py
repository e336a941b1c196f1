"""Command lines as a recording keeps them: without secrets, and of a bounded length."""

import re

from runvitals.core.text import decode
from runvitals.recording.secrets import MASK, masked_word

_SCANNED_CHARACTERS = 65536  # of one word; far more than is ever kept


def masked(command: list[str], characters: int = 8000) -> list[str]:
    words: list[str] = []
    previous = ""
    for word in command:
        word = decode(word[:_SCANNED_CHARACTERS])
        safe = masked_word(word, previous)
        if len(safe) >= characters:
            return [*words, safe[:characters] + "..."]
        words.append(safe)
        characters -= len(safe) + 1
        previous = MASK if safe == MASK else word
    return words


def title(command: list[str]) -> str:
    """What a person would call the process: `train.py` rather than `python`.

    Stored streams are grouped by it, so it must not change. A run's name is in `naming.py`.
    """
    for flag, word in zip(["", *command], command, strict=False):
        if word.endswith((".py", ".sh")) and not re.search(r"[\s=]", word.rpartition("/")[2]):
            return word.rpartition("/")[2]
        is_module = flag == "-m" and re.search(r"python|torchrun|accelerate", command[0])
        if is_module and not word.startswith("torch.distributed"):
            return word
    return command[0].rpartition("/")[2] if command else "the job"
