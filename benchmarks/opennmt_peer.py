"""OpenNMT-py as a peer, for systems.py. It runs on Python 3.11, without keepup."""

import json
import sys
import time
from argparse import Namespace
from functools import partial
from pathlib import Path

import torch
import torch._dynamo  # the first optimiser imports it; that is start-up
from onmt.bin import train, translate
from onmt.trainer import Trainer
from onmt.translate.greedy_search import GreedySearch
from onmt.translate.translator import Inference

GPU = torch.cuda.is_available()


def clock():
    if GPU:
        torch.cuda.synchronize()
    return time.perf_counter()


class OpenNmt:
    """Through its commands, of which only the inner loops are timed: loading is free."""

    def __init__(self, folder, args):
        folder, args = Path(folder), Namespace(**args)
        self.folder, self.args, self.checkpoint = folder, args, folder / "peer.pt"
        checkpoint = torch.load(folder / "base.pt")  # it takes dropout from here
        checkpoint["opt"].dropout = checkpoint["opt"].attention_dropout = [0.0]
        torch.save(checkpoint, self.checkpoint)
        loop = Trainer.train
        Trainer.train = lambda own, batches, *rest, **options: loop(
            own, self._counted(batches), *rest, **options
        )
        # It was written before cuDNN's attention, which compiles a kernel for each new shape.
        cuda = torch.backends.cuda
        cuda.sdp_kernel = partial(cuda.sdp_kernel, enable_cudnn=False)
        self._time(Inference, "_translate")
        self._time(Trainer, "train")
        if args.random:
            self._cut_outputs()

    def _cut_outputs(self):
        """Each sentence at its own length. Its own option goes by the longest in a batch."""
        advance = GreedySearch.advance

        def ending(own, scores, attention):
            scores[:, own.eos].masked_fill_(
                self.args.length_ratio * own.src_len + 4 < len(own), 100
            )
            advance(own, scores, attention)

        GreedySearch.advance = ending

    def _time(self, owner, name):
        original = getattr(owner, name)

        def wrapper(*args, **kwargs):
            started = clock()
            result = original(*args, **kwargs)
            self.seconds = clock() - started
            return result

        setattr(owner, name, wrapper)

    def translate(self, sources, singly):
        size = ("sents", "1") if singly else ("tokens", str(self.args.peer_batch))
        sys.argv[1:] = [
            *("-config", str(self.folder / "base.pt.yaml"), "-model", str(self.checkpoint)),
            *("-src", self._write("source", sources), "-output", str(self.folder / "output")),
            *("-beam_size", "1", "-random_sampling_topk", "1"),  # or it searches a beam of one
            *("-max_length_ratio", "3", "-batch_type", size[0]),
            *("-batch_size", size[1], *(("-gpu", "0", "-precision", "fp16") if GPU else ())),
        ]
        translate.main()
        return self.seconds, (self.folder / "output").read_text("utf-8").splitlines()

    def train(self, pairs):
        options = {"optim": "adam", "adam_beta2": 0.98, "learning_rate": self.args.rate}
        options |= {"batch_type": "tokens", "batch_size": self.args.batch}
        seconds = self._train(pairs, self.args.epochs, options)
        next(self.folder.glob("opennmt_step_*.pt")).replace(self.checkpoint)
        return seconds

    def update(self, pairs):
        options = {"optim": "sgd", "learning_rate": self.args.sgd_rate, "batch_type": "sents"}
        return self._train(pairs, 1, options | {"batch_size": 1, "keep_checkpoint": 0})

    def _train(self, pairs, epochs, options):
        self._left = len(pairs) * epochs
        text = json.loads((self.folder / "base.pt.yaml").read_text())
        corpus = {key: text[key] for key in ("transforms", "src_prefix", "src_suffix")}
        for side, lines in zip(("src", "tgt"), zip(*pairs, strict=True), strict=True):
            corpus[f"path_{side}"] = self._write(side, lines)
        config = {key: text[key] for key in ("src_subword_model", "tgt_subword_model")} | {
            "data": {"stage": corpus | {"tgt_prefix": "", "tgt_suffix": ""}},
            "src_vocab": corpus["path_src"],  # required, and unused with train_from
            "share_vocab": True,
            "train_from": str(self.checkpoint),
            "save_model": str(self.folder / "opennmt"),
            "bucket_size": len(pairs),
            "reset_optim": "all",
            "decay_method": "none",
            "max_grad_norm": 1,
            "normalization": "tokens",
            "dropout": [0.0],
            "attention_dropout": [0.0],
            "num_workers": 0,
            "seed": self.args.seed + 1,
            **({"gpu_ranks": [0], "model_dtype": "fp16"} if GPU else {}),
        }
        sys.argv[1:] = ["-config", self._write("train.yaml", [json.dumps(config | options)])]
        train.main()
        return self.seconds

    def _counted(self, batches):
        """Its single_pass option never stops."""
        for batch in batches:
            yield batch
            self._left -= len(batch[0]["srclen"])
            if self._left <= 0:
                return

    def _write(self, name, lines):
        (self.folder / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
        return str(self.folder / name)
