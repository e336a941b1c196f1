"""Acts in the job's own frame, once the call that it is making has returned.

A fork hook is too early for two things. Python 3.13 counts threads for its warning after the hooks,
and any Python discards what a hook raises, be it a signal handler's KeyboardInterrupt.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType

_TOOL, _TOOL_NAME = 4, "runvitals"  # `sys.monitoring` gives this number to no kind of tool

if sys.version_info >= (3, 12):

    def call_after(frame: "FrameType", action: "Callable[[], None]") -> bool:
        """Whether it will. This replaces any action that is still waiting."""
        monitoring, event = sys.monitoring, sys.monitoring.events.INSTRUCTION
        if monitoring.get_tool(_TOOL) is None:
            monitoring.use_tool_id(_TOOL, _TOOL_NAME)
        elif monitoring.get_tool(_TOOL) != _TOOL_NAME:
            return False

        def once(code: "CodeType", _: int) -> None:
            monitoring.set_local_events(_TOOL, code, 0)
            monitoring.register_callback(_TOOL, event, None)
            monitoring.free_tool_id(_TOOL)
            action()

        monitoring.register_callback(_TOOL, event, once)
        monitoring.set_local_events(_TOOL, frame.f_code, event)
        return True

else:

    def call_after(frame: "FrameType", action: "Callable[[], None]") -> bool:
        """Here the action must raise, for that is what ends the tracing."""
        frame.f_trace, frame.f_trace_opcodes = lambda *_: action(), True
        sys.settrace(lambda *_: None)
        return True
