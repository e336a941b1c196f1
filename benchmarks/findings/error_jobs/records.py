"""A module of the user's own, so that the faulty line is not always in the script."""

import json


def words_of(line):
    return json.loads(line)["text"].split()  # fault: parse


def learning_rate(config, step):
    if step < config["warmup_steps"]:
        return 0.001 * step / config["warmup_steps"]
    return max(config["min_lr"], 0.001 * 0.999**step)  # fault: floor
