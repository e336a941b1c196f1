"""The probe: reports a Python process's errors, and tells its stacks when it is asked.

`runvitals.pth` starts it in every Python of a recorded job, before the job's own code. So it
imports only built-in modules: any other would hide one of the job's with the same name.
"""
