"""Estimates how many free chunks glibc's malloc has, from copies of a few pieces of its heaps.

It takes no lock. A free chunk has its size in its second word and then two pointers. The chunk
after it repeats that size in its first word, and has the lowest bit of its own size clear.
"""

from runvitals.injob.probe.originals import open
from runvitals.injob.probe.walk.memory import WORD, copy_words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator

_PIECES, _PIECE_BYTES = 48, 16 << 10
_ARENA_BYTES = 64 << 20  # the heaps of further threads begin at multiples of it
_SMALL_BYTES = 2 << 20  # too few for many chunks
_LEAST_CHUNK, _LARGEST_CHUNK = 32, 1 << 20  # of larger ones there cannot be many
_FLAGS = 0b111  # in a size
_MOST_FURTHER_READS = 4  # for one piece


def estimate_free_chunks() -> "Generator[None, None, float]":
    """It yields wherever the walk may rest."""
    heaps = _heaps()
    if (total := sum(map(len, heaps))) < _SMALL_BYTES:
        return 0
    found = passed = pieces = 0
    stride = total // _PIECES
    for heap in heaps:
        for address in heap[-passed % stride :: stride]:
            start = max(heap.start, min(address // 16 * 16, heap.stop - _PIECE_BYTES))
            try:
                found, pieces = found + _count_in_piece(start), pieces + 1
            except PermissionError:
                raise
            except OSError:  # that heap has shrunk
                continue
            yield
        passed += len(heap)
    return found * total / (max(1, pieces) * _PIECE_BYTES)


def _heaps() -> list[range]:
    with open("/proc/self/maps", "rb", buffering=0) as file:
        lines = file.read().splitlines()
    heaps = []
    for line in lines:
        if line.endswith((b"[heap]", b" 0 ")):  # the second is a mapping with no file and no name
            span, access = line.split()[:2]
            start, end = (int(each, 16) for each in span.split(b"-"))
            is_arena = start % _ARENA_BYTES == 0 and access == b"rw-p"
            if is_arena or line.endswith(b"[heap]"):
                heaps.append(range(start, end))
    return heaps


def _count_in_piece(start: int) -> int:
    words = copy_words(start, _PIECE_BYTES // WORD)
    count = further_reads = 0
    # A chunk's size is a multiple of 16, and the lowest bit is set since the one before is in use.
    sizes = enumerate(words[1:-2:2])
    for index in [2 * n for n, word in sizes if word <= _LARGEST_CHUNK and word & 0b1001 == 1]:
        size = words[index + 1] & ~_FLAGS
        if size < _LEAST_CHUNK or not (words[index + 2] and words[index + 3]):
            continue
        end = index + size // WORD
        if end + 2 <= len(words):
            following = words[end : end + 2]
        elif (further_reads := further_reads + 1) <= _MOST_FURTHER_READS:
            following = copy_words(start + end * WORD, 2)
        else:
            continue
        count += len(following) == 2 and following[0] == size and not following[1] & 1
    return count
