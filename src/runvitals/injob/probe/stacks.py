"""Describes this process's threads, with the fields of `core.stacks.ThreadStack`."""

import sys
from _thread import get_ident

from runvitals.injob.probe.snapshot import Snapshot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from runvitals.injob.probe.snapshot import Place

_MOST_FRAMES, _LONGEST_CHAIN, _MESSAGE_CHARACTERS, _NAME_CHARACTERS = 60, 6, 1000, 200


def encode_threads(main_thread: tuple[int, int], most_bytes: int) -> bytes:
    """A Python literal, with the thread of this ident and native id first.

    To fit, the other threads' stacks lose their middles, and then the last of them are left out.
    """
    snapshot, (main_ident, main_native_id) = Snapshot(), main_thread
    snapshot.names.setdefault(main_ident, "MainThread")
    snapshot.native_ids[main_ident] = main_native_id
    others = [ident for ident in snapshot.innermost if ident not in (main_ident, get_ident())]
    main = [main_ident] if main_ident in snapshot.innermost else []
    for most_frames in (_MOST_FRAMES, 20, 8, 3):
        room, threads = most_bytes - len("[]"), []
        for ident in main + others:
            frames = _MOST_FRAMES if ident == main_ident else most_frames
            thread = ascii(_describe_thread(snapshot, ident, frames))
            if (room := room - len(thread) - len(",")) < 0:
                break
            threads.append(thread)
        else:
            break
    return f"[{','.join(threads)}]".encode()


def _describe_thread(snapshot: Snapshot, ident: int, most_frames: int) -> dict[str, object]:
    name, native_id = snapshot.names.get(ident), snapshot.native_ids.get(ident)
    places = _follow(snapshot.frames, snapshot.innermost[ident])[::-1]
    return {
        "name": name[:_NAME_CHARACTERS] if type(name) is str else "Thread",
        "native_id": native_id if type(native_id) is int else None,
        "frames": _describe_frames(places, most_frames),
        "handling": _describe_chain(snapshot, snapshot.handled.get(ident, 0), most_frames),
    }


def _describe_chain(snapshot: Snapshot, key: int, most_frames: int) -> list[dict[str, object]]:
    chain: dict[int, dict[str, object]] = {}
    while key in snapshot.errors and key not in chain and len(chain) < _LONGEST_CHAIN:
        kind, arguments, traceback, cause, context, is_suppressed = snapshot.errors[key]
        plain = [snapshot.arguments[each] for each in arguments if each in snapshot.arguments]
        chain[key] = {
            "type": _type_name(kind),
            "message": _message(kind, plain)[:_MESSAGE_CHARACTERS],
            "frames": _describe_frames(_follow(snapshot.tracebacks, traceback), most_frames),
        }
        key = cause if cause in snapshot.errors or is_suppressed else context
    return list(chain.values())


def _type_name(kind: type) -> str:
    module, name = (vars(type)[each].__get__(kind) for each in ("__module__", "__qualname__"))
    is_named = type(module) is str and module not in ("builtins", "__main__")
    return ".".join([module, name] if is_named else [name])


def _message(kind: type, arguments: list[str | int]) -> str:
    """As the nearest built-in type words it, since the error's own `__str__` is the job's code."""
    base = next((each for each in (KeyError, OSError) if issubclass(kind, each)), Exception)
    return str(base(*(each for each in arguments if type(each) is str or _is_small(each))))


def _is_small(number: object) -> bool:
    return number in range(-sys.maxsize, sys.maxsize)  # Python refuses to print a huge one


def _follow(table: "dict[int, tuple[Place, int]]", key: int) -> "list[Place]":
    places = []
    while key in table:
        place, key = table[key]
        places.append(place)
    return places


def _describe_frames(places: "list[Place]", most: int) -> list[dict[str, object]]:
    """Outermost first, and without the middle of a deep stack."""
    outer = most // 4
    kept = places[:outer] + places[outer:][outer - most :]
    return [{"file": file, "line": line or 0, "function": name} for file, line, name in kept]
