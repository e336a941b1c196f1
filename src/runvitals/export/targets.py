"""Dashboards as users name them: `wandb`, `mlflow:URI`, `tensorboard:FOLDER`."""

import re
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

from runvitals.core.errors import InputError

TOOLS = {"wandb": "W&B", "mlflow": "MLflow", "tensorboard": "TensorBoard"}

_ALIASES = {"w&b": "wandb", "tb": "tensorboard"}
_NEXT_TARGET = re.compile(rf"\s*,\s*(?=(?:{'|'.join([*TOOLS, *_ALIASES])})\s*(?:[:=,]|$))", re.I)


class Target(NamedTuple):
    tool: str
    location: str | None  # a project, a tracking URI or a folder

    @property
    def title(self) -> str:
        return TOOLS[self.tool]

    def sink_class(self, kind: str) -> Any:
        """Its `LoopSink` or `JobSink`. This imports the dashboard's own package."""
        return getattr(import_module(f"runvitals.export.{self.tool}"), self.tool.title() + kind)


def parse_targets(*texts: str) -> list[Target]:
    """Each text may list several, with commas. Refuses one whose package is not installed."""
    targets = []
    for word in (word for text in texts for word in _NEXT_TARGET.split(text.strip().strip(","))):
        name, *location = (part.strip() for part in re.split("[:=]", word, maxsplit=1))
        tool = _ALIASES.get(name.lower(), name.lower())
        if tool not in TOOLS:
            raise InputError(f"cannot export to {name!r}; choose from {', '.join(TOOLS)}")
        # A plain folder of that name, such as W&B's `wandb/`, has a spec but no origin.
        if (spec := find_spec(tool)) is None or spec.origin is None:
            raise InputError(f"exporting to {TOOLS[tool]} needs its package: pip install {tool}")
        targets.append(Target(tool, next(filter(None, location), None)))
    return list(dict.fromkeys(targets))
