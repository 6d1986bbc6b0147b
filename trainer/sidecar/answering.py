"""The child's side of calls.py. It runs on Python 3.11, without keepup."""

import os
import pickle
import runpy
import sys
from contextlib import suppress


def answer() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not land among the replies
    file, name, given = pickle.load(sys.stdin.buffer)
    made = None
    while True:
        method, arguments = pickle.load(sys.stdin.buffer)
        try:
            made = made or runpy.run_path(file)[name](*given)
            reply = pickle.dumps((getattr(made, method)(*arguments), None))
        except Exception as error:
            reply = pickle.dumps((None, error))
        replies.write(reply)
        replies.flush()


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError):
        answer()
