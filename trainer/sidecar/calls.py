"""Calls into a file of Python that runs in another environment, as a child process."""

import pickle
import subprocess
import threading
from pathlib import Path
from typing import Any

from trainer.errors import ModelError
from trainer.sidecar.environments import python_with

ANSWERING = Path(__file__).with_name("answering.py")


class Sidecar:
    """The object that `name(*arguments)` makes in `file`. Only plain data goes to and fro."""

    def __init__(self, requirements: tuple[str, ...], file: Path, name: str, *arguments: Any):
        self._requirements, self._opening = requirements, (str(file), name, arguments)
        self._child: subprocess.Popen[bytes] | None = None
        self._turn = threading.Lock()

    def call(self, method: str, *arguments: Any) -> Any:
        """What the method returns or raises."""
        with self._turn:
            # A child is kept only after a whole exchange, or a later call could get this answer.
            child, self._child = self._child, None
            requests: list[Any] = [(method, arguments)]
            if child is None or child.poll() is not None:
                child, requests = self._start(), [self._opening, *requests]
            assert child.stdin and child.stdout
            try:
                child.stdin.write(b"".join(map(pickle.dumps, requests)))
                child.stdin.flush()
                result, error = pickle.load(child.stdout)
            except (EOFError, OSError) as ended:
                raise ModelError(f"the process of {self._requirements[0]} has ended") from ended
            self._child = child
        if error:
            raise error
        return result

    def _start(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [python_with(self._requirements), "-I", ANSWERING],  # -I: none of our packages
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is ours to handle; the child ends with its input
        )
