"""Calls into another Python: each answer is its own call's, whatever happens to the child."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.commands import until
from trainer.errors import ModelError
from trainer.sidecar.calls import Sidecar
from trainer.sidecar.environments import TOKENIZER

ECHO = """
import os, signal, time

class Echo:
    def __init__(self, mark):
        self.mark = mark
    def say(self, text):
        print("noise", flush=True)
        return text + self.mark
    def interrupt(self):
        os.kill(os.getppid(), signal.SIGINT)
        time.sleep(0.3)
        return "late"
    pid, leave = staticmethod(os.getpid), staticmethod(os._exit)
"""


@pytest.fixture
def echo(tmp_path):
    (tmp_path / "echo.py").write_text(ECHO)
    return Sidecar(TOKENIZER, tmp_path / "echo.py", "Echo", "!")


def test_threads_get_their_own_answers(echo):
    texts = [f"é{number}" for number in range(200)]
    with ThreadPoolExecutor(4) as threads:
        said = list(threads.map(lambda text: echo.call("say", text), texts))
    assert said == [f"{text}!" for text in texts]


def test_an_error_arrives_and_the_child_goes_on(echo):
    pid = echo.call("pid")
    with pytest.raises(TypeError):
        echo.call("say", 1)
    assert echo.call("pid") == pid


def test_a_child_that_ended_is_replaced(echo):
    with pytest.raises(ModelError, match="has ended"):
        echo.call("leave", 1)
    pid = echo.call("pid")
    os.kill(pid, signal.SIGKILL)
    until(lambda: os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT | os.WNOHANG))
    assert echo.call("say", "a") == "a!"


def test_an_interrupted_call_leaves_no_answer_for_the_next(echo):
    echo.call("pid")
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            echo.call("interrupt")
    finally:
        signal.signal(signal.SIGINT, usual)
    assert echo.call("say", "a") == "a!"
