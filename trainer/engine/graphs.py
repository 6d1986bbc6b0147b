"""CUDA graphs. On a few sentences, a GPU runs kernels faster than Python can launch them."""

import threading
from collections.abc import Callable

import torch

_mine = threading.local()


def recorded[Result](work: Callable[[], Result], device: torch.device) -> Callable[[], Result]:
    """Redoes `work` on the same tensors, whose contents may change. It must have run once before.

    A thread's recordings share their memory, so a result lasts until the next replay of any.
    """
    stream, last = vars(_mine).get(str(device)) or (torch.cuda.Stream(device), None)
    graph = torch.cuda.CUDAGraph()
    # Not torch.cuda.graph, which first empties the allocator's cache: that takes far longer.
    with torch.cuda.stream(stream):
        with torch.inference_mode(False):  # it makes tensors that all later recordings write to
            graph.capture_begin(pool=last and last.pool(), capture_error_mode="thread_local")
        try:
            result = work()
        finally:
            graph.capture_end()
    vars(_mine)[str(device)] = stream, graph

    def replay(work: object = work) -> Result:  # which holds tensors that the graph points into
        graph.replay()
        return result

    return replay
