"""YAML read `1e-5` as text. The entry point logs the error, and returns an exit code."""

import logging
import sys

import records
import tiny
from truth import accept


def train(config):
    model = tiny.mlp()
    for step in range(500):
        rate = records.learning_rate(config, step)
        loss = tiny.train(model)
        if step % 50 == 0:
            logging.info("step %d, rate %g, loss %.3f", step, rate, loss)


def main():
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    try:
        train({"warmup_steps": 120, "min_lr": "1e-5"})
    except Exception:
        logging.exception("training failed")
        return 2
    return 0


accept("exception", "floor", module=records)
sys.exit(main())
