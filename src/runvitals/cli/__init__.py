"""One file for each verb: parse, call, print. Only the verb in use is imported."""
