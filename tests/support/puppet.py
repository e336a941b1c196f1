"""A job that runs each line of its stdin as Python, and answers with the value."""

import json
import os
import signal
import sys
import time

import children

import runvitals

names = {**vars(children), "os": os, "signal": signal, "time": time, "runvitals": runvitals}
for line in sys.stdin:
    code = json.loads(line)
    try:
        compiled = compile(code, "<test>", "eval")
    except SyntaxError:
        compiled = compile(code, "<test>", "exec")
    print(json.dumps(eval(compiled, names), default=str), flush=True)
