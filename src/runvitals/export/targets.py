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
    place: str | None  # a project, a tracking URI or a folder

    @property
    def title(self) -> str:
        return TOOLS[self.tool]

    def module(self) -> Any:
        """Ours for that tool, which imports the tool itself."""
        return import_module(f"runvitals.export.{self.tool}")


def parse_targets(text: str) -> list[Target]:
    """One or, with commas between them, several. The packages must be installed."""
    targets = []
    for word in _NEXT_TARGET.split(text.strip().strip(",")):
        name, *place = (part.strip() for part in re.split("[:=]", word, maxsplit=1))
        tool = _ALIASES.get(name.lower(), name.lower())
        if tool not in TOOLS:
            raise InputError(f"cannot export to {name!r}; choose from {', '.join(TOOLS)}")
        # A folder of that name, such as W&B's own for its runs, passes for a namespace package.
        if (spec := find_spec(tool)) is None or spec.origin is None:
            raise InputError(f"exporting to {TOOLS[tool]} needs its package: pip install {tool}")
        targets.append(Target(tool, next(filter(None, place), None)))
    return targets
