"""A checkpoint does not fit the model, and the script raises its own error from torch's."""

import tiny
import torch
from truth import accept


class ResumeError(Exception):
    pass


def load_weights(model, path):
    model.load_state_dict(torch.load(path))  # fault: cause


def resume(model, path):
    try:
        load_weights(model, path)
    except RuntimeError as error:
        raise ResumeError(f"cannot resume from {path}") from error  # fault: wrapper


pretrained = tiny.mlp(256)
tiny.train(pretrained, 100)
torch.save(pretrained.state_dict(), "pretrained.pt")
accept("exception", "cause")
accept("exception", "wrapper")
resume(tiny.mlp(512), "pretrained.pt")
