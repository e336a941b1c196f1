"""Reads the NVIDIA devices that concern a job. Any call here can hang."""

import copy
import time

import pynvml as nvml

from runvitals.sources.devices import Inventory, Query, number_cards
from runvitals.sources.errors import Absent
from runvitals.sources.nvidia.boards import Unit, find_units, visible_cards
from runvitals.sources.nvidia.calls import Refused, call
from runvitals.sources.nvidia.figures import add_figures, add_processes

_RECOUNT_SECONDS = 60  # boards get lost, and slices are cut anew
_SURVEY_SECONDS = 5  # a job can name other devices than those it was started with
_NO_DRIVER = (nvml.NVML_ERROR_DRIVER_NOT_LOADED, nvml.NVML_ERROR_LIBRARY_NOT_FOUND)


class Nvml:
    """For one process. It never shuts NVML down: starting and stopping it provokes hangs."""

    def __init__(self) -> None:
        self._is_started = False
        self._units: list[Unit] = []
        self._notes: list[str] = []
        self._recount_at = self._survey_at = 0.0

    def read(self, query: Query) -> Inventory:
        """Figures of the devices that the job sees or uses, and now and then who uses the rest."""
        try:
            return self._read(query)
        except Refused as error:
            self._is_started = self._is_started and error.status != nvml.NVML_ERROR_UNINITIALIZED
            self._recount_at = 0.0
            if error.status in _NO_DRIVER:
                raise Absent("NVIDIA's driver is not loaded") from None
            raise

    def _read(self, query: Query) -> Inventory:
        if not self._is_started:
            call(nvml.nvmlInit)
            self._is_started = True
        now = time.monotonic()
        if now >= self._recount_at:
            self._units, self._notes = find_units(self._units)
            self._recount_at = now + _RECOUNT_SECONDS
        if is_survey := now >= self._survey_at:
            self._survey_at = now + _SURVEY_SECONDS

        visible, notes = visible_cards(self._units, query.environment, query.cuda_order)
        cards = [copy.copy(unit.card) for unit in self._units]
        number_cards(cards, visible)
        for card, unit in zip(cards, self._units, strict=True):
            card.metrics, card.reasons = {}, dict(card.reasons)
            is_wanted = card.index is not None or card.id in query.used
            if unit.handle and is_wanted:
                add_figures(card, unit.handle, unit.parent)
            if unit.handle and (is_wanted or is_survey):
                add_processes(card, unit.handle)
        return Inventory(cards, self._notes + notes)
