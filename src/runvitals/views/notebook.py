"""`runvitals.load()`, whose recording shows its report in a notebook."""

import html
import os

from runvitals.core.errors import missing_extra
from runvitals.recording.load import Recording, locate
from runvitals.views.attempt import Attempt
from runvitals.views.runs import attempt_summary

# The page has styles and scripts of its own, and is given no way into the notebook.
_FRAME = (
    '<iframe sandbox="allow-scripts" title="runvitals report" srcdoc="{}" '
    'style="width: 100%; height: {}px; border: 0; resize: vertical"></iframe>'
)


class ShownRecording(Recording):
    def __repr__(self) -> str:
        return f"runvitals.load({self._name!r})"

    @property
    def _name(self) -> str:
        return self.folder + f":{self.run}" * bool(self.run)

    def _repr_html_(self) -> str:
        attempt = Attempt(Recording(*locate(self._name)))  # it may have grown
        try:
            from runvitals.views.page.render import render_page
        except ModuleNotFoundError as error:
            text = attempt_summary(attempt)
            return f"<pre>{html.escape(text)}\nFor charts, {missing_extra(error, 'ui')}</pre>"
        page = render_page(attempt)
        return _FRAME.format(html.escape(page), 900 if "<script" in page else 450)


def load(folder: str | os.PathLike[str] | int | None = None) -> ShownRecording:
    """Open a finished, running or cut-off recording; by default, the latest under `.runvitals`.

    It is named by its folder or by its Slurm job's id. A final `:N` chooses one of several runs.
    """
    return ShownRecording(*locate(str(folder) if isinstance(folder, int) else folder))
