"""What would bring a skipped source back."""

# The source, words of the reason, and the remedy. The first that fits is given.
_REMEDIES = [
    ("", "a copy of a machine", "run this on the machine itself"),
    ("", "this is not Apple silicon", None),
    ("", "only Linux has", None),
    ("", "RUNVITALS_SOURCE", "unset RUNVITALS_SOURCE"),
    ("macmon", "only macmon", None),
    ("macmon", "not found on PATH", "install it (`brew install macmon`), or set RUNVITALS_MACMON"),
    ("macmon", "was not found", "point RUNVITALS_MACMON at the macmon program, or unset it"),
    ("macmon", "not an executable", "point RUNVITALS_MACMON at a program that you may run"),
    ("macmon", "", "try `macmon pipe --samples 1`, and upgrade it: M5 chips need 0.7 or later"),
    ("metal", "", "Metal may be closed to a sandbox or a virtual machine; run outside it"),
    ("nvml", "nvidia-ml-py", "pip install nvidia-ml-py"),
    ("nvml", "is not installed", "if there is an NVIDIA GPU, install its driver, or start the "
     "container with `--gpus all` (Apptainer: `--nv`)"),
    ("nvml", "is not loaded", "if there is an NVIDIA GPU, load its kernel module, or start the "
     "container with `--gpus all`"),
    ("nvml", "mismatch", "the driver was upgraded while loaded; reboot, or reload its modules"),
    ("nvml", "Permissions", "get access to /dev/nvidia*; under Slurm, ask for a GPU with --gres"),
    ("nvml", "answer", "see if `nvidia-smi` hangs too; if it is only slow to start, turn on "
     "persistence mode (`nvidia-smi -pm 1`)"),
    ("nvml", "", "see what `nvidia-smi` says, and look for Xid errors in `dmesg`"),
    ("sysfs", "no AMD card", "if there is an AMD GPU, load the amdgpu module and mount /sys"),
    ("sysfs", "", "look for amdgpu errors in `dmesg`"),
    ("statvfs", "answer", "its filesystem hangs; check the mount and its server"),
    ("statvfs", "", "mount it with a size, where the job's user can reach it"),
    ("procfs", "pressure", "pressure needs Linux 4.20 or later, on some systems booted with psi=1"),
    ("procfs", "namespace", "mount /proc anew in this namespace (`unshare --mount-proc`)"),
    ("procfs", "Permission", "run as the job's user, or mount /proc without hidepid"),
    ("procfs", "", "/proc is incomplete here, as in some sandboxes; mount the kernel's own"),
    ("psutil", "", "upgrade psutil"),
    ("cgroup", "pressure", "a group's pressure needs cgroup v2 and Linux 4.20 or later"),
    ("cgroup", "", "mount /sys/fs/cgroup in the container, with this controller turned on"),
]  # fmt: skip


def remedy(topic: str, source: str, reason: str) -> str | None:
    """None where there is nothing to fix."""
    fitting = (
        cure
        for name, words, cure in _REMEDIES
        if name in ("", source) and words in f"{topic} {reason}"
    )
    return next(fitting, None)
