"""Reports the errors and crashes of this process."""


def install(folder: str) -> None:
    """As the probe starts."""


def after_fork(folder: str) -> None:
    """In the child."""


def uninstall() -> None:
    """As the probe stops."""
