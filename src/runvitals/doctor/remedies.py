"""What to do about a skipped source. Each GPU maker brings its own remedies."""

from collections.abc import Mapping

from runvitals.core.codes import Reason, Remedies
from runvitals.core.snapshot import Skipped

_OF_ANY_SOURCE = {
    Reason.IN_A_COPY: "run this on the machine itself",
    Reason.SWITCHED_OFF: "unset RUNVITALS_SOURCE",
    Reason.OTHER_PLATFORM: None,
}
_BY_TOPIC_OR_SOURCE: dict[str, Remedies] = {
    "host.io": {None: "only local disks are counted, and /proc/diskstats must list them"},
    "host.pressure": {None: "pressure needs Linux 4.20 or later, on some systems with psi=1"},
    "cgroup.pressure": {None: "a group's pressure needs cgroup v2 and Linux 4.20 or later"},
    "macmon": {
        Reason.NOT_INSTALLED: "install it (`brew install macmon`), or set RUNVITALS_MACMON",
        Reason.MISSING: "point RUNVITALS_MACMON at the macmon program, or unset it",
        Reason.DENIED: "point RUNVITALS_MACMON at a program that you may run",
        None: "try `macmon pipe --samples 1`, and upgrade it: M5 chips need 0.7 or later",
    },
    "statvfs": {
        Reason.NO_ANSWER: "its filesystem hangs; check the mount and its server",
        None: "mount it with a size, where the job's user can reach it",
    },
    "procfs": {
        Reason.OTHER_NAMESPACE: "mount /proc anew in this namespace (`unshare --mount-proc`)",
        Reason.DENIED: "run as the job's user, or mount /proc without hidepid",
        None: "/proc is incomplete here, as in some sandboxes; mount the kernel's own",
    },
    "psutil": {None: "upgrade psutil"},
    "cgroup": {None: "mount /sys/fs/cgroup in the container, with this controller turned on"},
}


def remedy(topic: str, skipped: Skipped, of_makers: Mapping[str, Remedies]) -> str | None:
    """None where there is nothing to fix."""
    # A source that has not answered yet calls for the same as one that never does.
    code = Reason.NO_ANSWER if skipped.code == Reason.PENDING else Reason(skipped.code)
    if code in _OF_ANY_SOURCE:
        return _OF_ANY_SOURCE[code]
    known = {**_BY_TOPIC_OR_SOURCE, **of_makers}
    remedies = known.get(topic) or known.get(skipped.source, {})
    return remedies.get(code) or remedies.get(None)
