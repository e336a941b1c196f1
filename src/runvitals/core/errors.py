"""Errors whose message is all that a user needs to see."""


class InputError(ValueError):
    """A PID, device, folder or file that the user named is wrong."""


class CannotDo(Exception):
    """The request is sound, but this machine cannot carry it out."""


def missing_extra(error: ImportError, extra: str) -> CannotDo:
    return CannotDo(f"this needs the package {error.name}; install runvitals[{extra}]")


def reason_for(error: BaseException) -> str:
    """Say in a few words what went wrong."""
    if isinstance(error, InputError | CannotDo):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error}"
