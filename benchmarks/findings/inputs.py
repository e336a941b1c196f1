"""Makes the files that the everyday programs read, and downloads their two models.

    inputs.py FOLDER

Each program finds the folder as `inputs` in its working folder.
"""

import itertools
import os
import random
import sys
from pathlib import Path

LANGUAGE_MODEL = "distilbert/distilgpt2"
EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

C_FUNCTION = """
double kernel_{unit}_{n}(const double *a, double *b, int size) {{
  double sum = 0;
  for (int i = 0; i < size; i++)
    for (int j = 0; j < {n} % 13 + 2; j++) sum += b[i] = a[i + j] * {n}.5 - b[i] / (j + 1);
  return sum;
}}
"""
MAKEFILE = """\
VPATH = inputs/kernels
CFLAGS = -O3 -fPIC
libkernels.so: $(patsubst $(VPATH)/%.c,%.o,$(wildcard $(VPATH)/*.c))
\t$(CC) -shared -o $@ $^
"""
TESTS = """\
import numpy as np
import pytest


@pytest.mark.parametrize("seed", range(250))
def test_factors_give_the_matrix_back(seed):
    matrix = np.random.default_rng(seed).normal(size=(500, 500))
    left, values, right = np.linalg.svd(matrix)
    assert np.allclose(left * values @ right, matrix)
"""


def make_text(rng):
    import datasets

    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 8))) for _ in range(30_000)]
    zipf = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    rows = [
        " ".join(rng.choices(words, cum_weights=zipf, k=rng.randint(30, 150)))
        for _ in range(60_000)
    ]
    Path("corpus.txt").write_text("\n".join(rows) + "\n")
    datasets.disable_progress_bars()
    datasets.Dataset.from_dict({"text": rows}).save_to_disk("arrow_text")


def make_table_and_images():
    import numpy as np
    import pandas as pd
    from PIL import Image

    rng, rows = np.random.default_rng(0), 1_000_000
    columns = {
        "user": rng.integers(50_000, size=rows),
        "item": rng.integers(5_000, size=rows),
        "country": rng.choice(["br", "de", "in", "jp", "us"], rows),
        "seconds": rng.exponential(40, rows).round(2),
    }
    pd.DataFrame(columns).to_csv("clicks.csv", index=False)
    os.mkdir("images")
    for n in range(100):
        pixels = rng.integers(256, size=(60, 80, 3), dtype=np.uint8)
        Image.fromarray(pixels).resize((1280, 960)).save(f"images/{n:03}.jpg")


def make_sources():
    os.mkdir("kernels")
    Path("kernels/Makefile").write_text(MAKEFILE)
    for unit in range(24):
        functions = (C_FUNCTION.format(unit=unit, n=n) for n in range(60))
        Path(f"kernels/unit_{unit}.c").write_text("".join(functions))
    Path("test_factors.py").write_text(TESTS)


def download_models():
    from huggingface_hub import snapshot_download

    files = ["*config.json", "*.txt", "tokenizer.json", "vocab.json", "model.safetensors"]
    for name, link in (LANGUAGE_MODEL, "language_model"), (EMBEDDING_MODEL, "embedding_model"):
        os.symlink(snapshot_download(name, allow_patterns=files, ignore_patterns="*/*"), link)


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    download_models()
    make_text(random.Random(0))
    make_table_and_images()
    make_sources()
