"""A real Jupyter kernel."""

import json
from typing import NamedTuple

from support import PATIENCE_SECONDS


class Cell(NamedTuple):
    reply: dict
    outputs: list  # each message's type and content

    def of(self, kind):
        return [content for each, content in self.outputs if each == kind]

    @property
    def printed(self):
        return "".join(content["text"] for content in self.of("stream"))

    @property
    def shown(self):
        [result] = self.of("execute_result")
        return result["data"]

    @property
    def saved_bytes(self):
        return len(json.dumps(self.outputs))


class Kernel:
    def __init__(self, folder):
        from jupyter_client.manager import KernelManager

        self.manager = KernelManager(ip="127.0.0.1")
        self.manager.start_kernel(cwd=str(folder))
        self.client = self.manager.blocking_client()
        self.client.start_channels()
        self.client.wait_for_ready(2 * PATIENCE_SECONDS)

    def run(self, code):
        """The cell is interrupted if it prints `interrupt me`."""
        outputs = []

        def take(message):
            if message["msg_type"] not in ("status", "execute_input"):
                outputs.append((message["msg_type"], message["content"]))
            if message["content"].get("text", "").startswith("interrupt me"):
                self.manager.interrupt_kernel()

        reply = self.client.execute_interactive(
            code, stop_on_error=False, timeout=2 * PATIENCE_SECONDS, output_hook=take
        )
        return Cell(reply["content"], outputs)

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)
