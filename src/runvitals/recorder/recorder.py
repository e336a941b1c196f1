"""The recorder's loop: sample the job from outside and write it down, until it ends."""

import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from runvitals.core.warn import warn_on_error
from runvitals.injob.channel import Channel, remove_abandoned
from runvitals.recorder.background import briefly
from runvitals.recorder.control import Listener
from runvitals.recorder.deadline import DeadlineRecorder
from runvitals.recorder.failures import Failures
from runvitals.recorder.handover import warn_of_handover
from runvitals.recorder.header import new_header
from runvitals.recorder.inbox import Inbox
from runvitals.recorder.last_words import StderrTail
from runvitals.recorder.options import RecorderOptions
from runvitals.recorder.probed import ProbeFinder
from runvitals.recorder.stop_watcher import StopWatcher
from runvitals.recorder.transcribe import Transcriber
from runvitals.recording import format
from runvitals.recording.command import masked
from runvitals.recording.folders import default_folder, link_chosen_folder
from runvitals.recording.search import HOME
from runvitals.recording.writer import Writer, warn_cannot_record
from runvitals.sampling.glances import Watcher
from runvitals.sampling.sample import Sample
from runvitals.sampling.sampler import Profile, open_sampler
from runvitals.sources import helper, presence
from runvitals.sources.allocators import TorchReports
from runvitals.sources.descriptors import raise_open_file_limit
from runvitals.sources.processes import Job, Reading

if TYPE_CHECKING:
    from runvitals.recorder.alarm import Alarm
    from runvitals.recorder.births import Births
    from runvitals.recorder.cleanup_blocks import CleanupMarker
    from runvitals.recorder.memory.allocators import AllocatorPoller
    from runvitals.recorder.memory.holder_recorder import HolderRecorder
    from runvitals.recorder.stack_recorder import StackRecorder

_PARTING_SECONDS = 0.3  # helpers such as Python's resource tracker leave just after their parent
_OF_A_LIVING_JOB = ("job.memory.limit_bytes", "job.memory.headroom_bytes", "job.cpu.limit_cores")


class Recorder:
    def __init__(
        self,
        options: RecorderOptions,
        control: int,
        channel: Channel | None,
        allocated: TorchReports = (),
    ) -> None:
        self._options = options
        self._listener = Listener(control)
        self._inbox = Inbox(channel, options.monotonic, allocated)
        self._root = presence.Liveness(options.pid)
        raise_open_file_limit()  # we are a process of our own
        has_left = self._has_job_left()
        # If it has already exited with 0 and sent no event, we import no watchers and no alarms.
        has_succeeded = has_left and self._listener.facts.get("exit_code") == "0"
        self.was_over = has_succeeded and self._inbox.is_empty()
        self._failures = Failures(options, channel, has_job_left=has_left)
        profile = Profile(
            Job(options.pid, options.reaper, frozenset({*options.outsiders, os.getpid()})),
            options.interval_seconds,
            pss=options.pss,
            spares_pss=True,
            rates=False,
            watchers=() if self.was_over else _watchers(),
            from_start=options.mode == "run",
        )
        self._sampler = open_sampler(profile)
        self._sources = self._sampler.sources
        self._glance_due = 0.0
        self._transcriber = Transcriber(options.monotonic)
        self._deadline = DeadlineRecorder(self._sources.environment)
        self._alarm: Alarm | None = None
        self._cleanup: CleanupMarker | None = None
        if not self.was_over:
            self._load_the_rest()
        self._stderr = StderrTail(options)
        self._probes = ProbeFinder(channel.probe_folders() if channel else [])
        self._has_seen_the_job = False
        self._channel = channel
        self._stacks: StackRecorder | None = None
        self._holders: HolderRecorder | None = None
        self._allocators: AllocatorPoller | None = None
        self._births: Births | None = None
        self._processes: list[Reading] = []
        command = masked(options.command or self._sources.tree.launch(options.pid).command)
        folder = options.folder or self._default_folder(command)
        if options.name and (chosen := options.folder):
            briefly(lambda: link_chosen_folder(chosen))
        header = new_header(options, command, self._sources.environment, folder)
        self.writer = Writer(folder, header)
        self.stops = StopWatcher(options, self._sources.environment, self.writer)

    def sample(self) -> None:
        self._record(None)

    def follow(self) -> None:
        """Go on from the first sample to the end of the job."""
        interval = self._options.interval_seconds
        due = time.monotonic() + interval
        remove_abandoned()
        if self._options.probe and not self._has_job_left():
            self._start_looking_inside()
        while (end := self._wait_until(due)) is None:
            self._record(None)
            if self._births:
                self._births.check(self._processes)
            due += interval * ((time.monotonic() - due) // interval + 1)  # late ones are skipped
        if end.how in ("exited", "signalled", "gone") and self._options.mode != "record":
            self._let_helpers_leave()
        self._record(end)
        self.writer.close()
        helper.end_all()

    def _has_job_left(self) -> bool:
        """Whether it has ended without being told to stop. Then it cannot be asked anything."""
        self._listener.listen(0)
        return "how" in self._listener.facts and "stop" not in self._listener.facts

    def knows_only_of_success(self) -> bool:
        """The job has exited with 0, and left no event, crash, process or figure of memory."""
        has_figures = self._has_seen_the_job or int(self._listener.facts.get("largest_rss", 0))
        return self.was_over and not has_figures and not self.writer.stream.rollup.history.crashes

    def _load_the_rest(self) -> None:
        """These are slow to import, so a job that is already over goes without them."""
        # The writer imports this at its first full part, when an upgrade may have removed the file.
        import runvitals.recording.packing  # noqa: F401
        from runvitals.recorder.alarm import Alarm
        from runvitals.recorder.cleanup_blocks import CleanupMarker

        self._cleanup = CleanupMarker()
        if self._options.mode != "record":
            self._alarm = Alarm(self._options.low_memory_signal, self._deadline)

    def _start_looking_inside(self) -> None:
        """These are imported only now, so that the first sample comes soon."""
        from runvitals.recorder.births import Births
        from runvitals.recorder.memory.allocators import AllocatorPoller
        from runvitals.recorder.memory.holder_recorder import HolderRecorder
        from runvitals.recorder.stack_recorder import StackRecorder

        started = self._options.monotonic
        self._stacks = StackRecorder(started, self._channel)
        if self._channel and (folders := self._channel.probe_folders()):
            self._holders = HolderRecorder(started, folders)
            self._allocators = AllocatorPoller(started, folders)
            self._births = Births(folders[0], self._listener, self._sampler.glances)

    def _wait_until(self, due: float) -> format.End | None:
        listener = self._listener
        while True:
            listener.listen(max(0, min(due, self._glance_due) - time.monotonic()))
            if self._births and self._births.have_come():
                self._glance_due = 0.0
            if (told := listener.facts.pop("stop", None)) and self._stacks:
                self._stacks.note_stop(self._processes)
            if told and (name := listener.facts.pop("stop_signal", None)):
                self.stops.note_signal(name, float(told))
            if "how" in listener.facts:
                return self._told_ending(listener.facts)
            is_supervised = self._options.reaper and listener.is_open
            if not is_supervised and not self._root.lives():
                listener.listen(0)  # its last words may have crossed our check
                if "how" not in listener.facts:
                    return format.End(self._transcriber.t(time.monotonic()), "gone")
            elif time.monotonic() >= due:
                return None
            self._inbox.drain()
            if time.monotonic() >= self._glance_due:
                self._glance(due)

    def _glance(self, sample_due: float) -> None:
        """On a clock of its own, since samples may come more often than glances."""
        with warn_on_error("a glance at the job failed"):
            self._sampler.glances.glance()
        pause = self._sampler.glances.pause_seconds(sample_due - time.monotonic())
        self._glance_due = time.monotonic() + pause

    def _told_ending(self, facts: dict[str, str]) -> format.End:
        fields = {name: facts.get(name) for name in ("how", "exit_code", "signal", "cause")}
        t = self._transcriber.t(float(facts["monotonic"]))
        return msgspec.convert({"t": t, **fields}, format.End, strict=False)

    def _let_helpers_leave(self) -> None:
        deadline = time.monotonic() + _PARTING_SECONDS
        while self._sources.process_memory.read() and time.monotonic() < deadline:
            time.sleep(0.02)
        self._listener.listen(0)

    def _record(self, end: format.End | None) -> None:
        records: list[format.Record] = []
        sample = None
        with warn_on_error("a sample failed"):
            reaped_cpu_seconds = float(self._listener.facts.get("cpu_seconds", 0))
            self._sampler.roles.declare(self._inbox.take_ranks())
            answered = self._allocators.take() if self._allocators else []
            reports = self._inbox.take_allocations(answered)
            sample = self._sampler.sample(reaped_cpu_seconds, reports)
            # After the sample: a peak is sent before it is cleared, so none can slip between.
            largest_rss = int(self._listener.facts.get("largest_rss", 0)) if end else 0
            self._sampler.add_peak(sample, self._inbox.take_cleared_peaks(), largest_rss)
            header, is_first = self.writer.stream.header, not self.writer.stream.rollup.samples
            if is_first and not any(process.role == "main" for process in sample.processes):
                records += self._transcriber.unseen_main(header.pid, header.command)
            self._forget_limits_once_gone(sample)
            self._probes.mark(sample.processes)
            events = self._inbox.take_records()
            events += self._stacks.take_records(last=end is not None) if self._stacks else []
            events += self._holders.take_records() if self._holders else []
            records += self._failures.added_to(events, sample.processes, is_last=end is not None)
            if self._cleanup:
                self._cleanup.mark(records)
            records += self._deadline.take_records(self._transcriber.t(sample.monotonic))
            records += self._transcriber.deaths(sample.endings)
            records += self._transcriber.sample(sample, time.time(), last=end is not None)
            if end and end.how != "detached" and self._options.mode != "record":
                living = (process for process in sample.processes if not process.exiting)
                end.survivors = [format.Survivor(process.pid, process.name) for process in living]
            records += self._stderr.last_words(end, sample.endings)
            if self._alarm and not end:
                self._alarm.check(sample, self.writer.stream.rollup)
            self._processes = sample.processes
            if self._stacks and not end:
                self._stacks.check(sample, self.writer.stream)
        records += self.stops.take_records(end)
        self.writer.write([*records, end] if end else records)
        with warn_on_error("looking for clients of a daemon failed"):
            warn_of_handover(self.writer.stream)
        if sample and self._holders and self._allocators and not end:
            with warn_on_error("asking the job about its memory failed"):
                self._allocators.check(sample)
                self._holders.check(sample, reports, self.writer.stream)

    def _forget_limits_once_gone(self, sample: Sample) -> None:
        """The job's cgroup may go with it, and then the host's RAM would pass for its limit."""
        if self._has_seen_the_job and not sample.processes:
            for name in _OF_A_LIVING_JOB:
                sample.metrics.pop(name, None)
        self._has_seen_the_job |= bool(sample.processes)

    def _default_folder(self, command: list[str]) -> str | None:
        try:
            return default_folder(command, self._sources.environment, self._options.name)
        except OSError as error:
            if self._options.mode == "watch":
                raise
            warn_cannot_record(HOME, error)
            return None


def _watchers() -> Sequence[type[Watcher]]:
    from runvitals.sampling.watchers import WATCHERS

    return WATCHERS
