"""The trainer reads a decoder's stdout but not its stderr, whose pipe fills with warnings."""

import subprocess
import sys

from truth import accept

FRAME_BYTES = 2**16


def decode():
    for number in range(5000):
        if number == 250:
            accept("stalled", "warn")
        if number >= 250:
            warning = f"frame {number}: concealing errors in a damaged block\n" * 100
            sys.stderr.write(warning)  # fault: warn
        sys.stdout.buffer.write(bytes(FRAME_BYTES))
        sys.stdout.buffer.flush()


def train():
    import tiny

    model, command = tiny.mlp(), [sys.executable, __file__, "decode"]
    decoder = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    for number in range(5000):
        if number == 250:
            accept("stalled", "read")
        decoder.stdout.read(FRAME_BYTES)  # fault: read
        tiny.train(model)


decode() if sys.argv[1:] else train()
