"""One file for each verb: parse, call, print. A verb imports what it needs only when it runs."""
