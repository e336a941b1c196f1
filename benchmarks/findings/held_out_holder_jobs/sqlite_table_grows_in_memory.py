"""SQLite keeps a database in memory whose table is never pruned. Python has no row of it.

The connection is opened in C, through ctypes, so no Python object stands for it either.
"""

import ctypes
import ctypes.util
import os

from kit import blame, paced


def trace():
    sqlite, address = ctypes.CDLL(ctypes.util.find_library("sqlite3")), ctypes.c_void_p()
    sqlite.sqlite3_open(b":memory:", ctypes.byref(address))
    sqlite.sqlite3_exec(address, b"create table spans (body)", None, None, None)
    vocabulary, codes = [f"token {number}" for number in range(800_000)], []
    for step in paced():
        insert = b"insert into spans values (zeroblob(1000000))"
        codes.append((vocabulary[step], sqlite.sqlite3_exec(address, insert, None, None, None)))


blame(os.getpid())
trace()
