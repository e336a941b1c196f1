"""Dashboards as users name them: `wandb`, `mlflow:URI`, `tensorboard:FOLDER`, `otlp:URL`."""

import re
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

from runvitals.core.errors import InputError

TOOLS = {"wandb": "W&B", "mlflow": "MLflow", "tensorboard": "TensorBoard", "otlp": "OTLP"}

# The module that shows a tool to be installed, and what to install, where they are not its name.
_PACKAGES = {"otlp": ("opentelemetry.exporter.otlp.proto.http.log_exporter", "'runvitals[otlp]'")}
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
        place = next(filter(None, location), None)
        if tool == "otlp" and place and not re.match(r"https?://[^/\s]\S*$", place, re.I):
            raise InputError("name an OTLP endpoint by its URL, as in otlp:http://HOST:4318")
        module, package = _PACKAGES.get(tool, (tool, tool))
        if not _is_installed(module):
            raise InputError(f"exporting to {TOOLS[tool]} needs its package: pip install {package}")
        targets.append(Target(tool, place))
    return list(dict.fromkeys(targets))


def _is_installed(module: str) -> bool:
    try:
        spec = find_spec(module)
    except ImportError:  # of a package above it
        return False
    # A plain folder of that name, such as W&B's `wandb/`, has a spec but no origin.
    return spec is not None and spec.origin is not None
