"""Prints the size of Metal's working set, and the GPU's name.

It runs as a program of its own, because a process that has started Metal cannot safely fork.
"""

import ctypes
from typing import Any

_FRAMEWORK = "/System/Library/Frameworks/Metal.framework/Metal"


def main() -> None:
    metal = ctypes.CDLL(_FRAMEWORK)  # the Objective-C runtime comes with it
    metal.MTLCopyAllDevices.restype = metal.sel_registerName.restype = ctypes.c_void_p

    def send(receiver: int, selector: bytes, result: Any = ctypes.c_void_p) -> Any:
        # On Arm, objc_msgSend must be called with the method's exact signature.
        method = ctypes.CFUNCTYPE(result, ctypes.c_void_p, ctypes.c_void_p)(("objc_msgSend", metal))
        return method(receiver, metal.sel_registerName(selector))

    if not (device := send(metal.MTLCopyAllDevices(), b"firstObject")):
        raise SystemExit("Metal has no device")
    name = send(send(device, b"name"), b"UTF8String", ctypes.c_char_p)
    print(send(device, b"recommendedMaxWorkingSetSize", ctypes.c_uint64), name.decode())


if __name__ == "__main__":
    main()
