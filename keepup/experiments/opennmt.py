"""Training from scratch, by OpenNMT-py in a child process."""

import io
import json
import logging
import os
import random
import re
import signal
import socket
import subprocess
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import Any

import sentencepiece
import torch

from consumers.errors import RunError
from consumers.files import written_aside
from keepup.run.settings import Settings
from trainer.engine.hardware import choose_device
from trainer.sidecar.environments import OPENNMT, python_with

logger = logging.getLogger(__name__)
SIZES = {  # width, heads, and layers of the encoder and the decoder
    "tiny": (64, 2, 2, 1),
    "small": (256, 4, 4, 2),
    "base": (512, 8, 6, 6),
    "big": (1024, 16, 6, 6),
}
BUCKET = 32_768  # pairs that a worker sorts by length
# With this allowed it can resume from its own checkpoint, and still run no code from one.
TRAIN = "import argparse, torch, onmt.bin.train as train"
TRAIN += "; torch.serialization.add_safe_globals([argparse.Namespace]); train.main()"


def prepare(work: Path, pairs: list[tuple[str, str]], settings: Settings) -> None:
    """Writes the text, shuffled since OpenNMT-py reads in order, and its pieces."""
    random.Random(settings.seed).shuffle(pairs)
    for side, name in enumerate(("train.src", "train.tgt")):
        with (work / name).open("w", encoding="utf-8") as file:
            file.writelines(" ".join(pair[side].split()) + "\n" for pair in pairs)
    model, chosen = io.BytesIO(), pairs[: settings.baseline.piece_pairs]
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(text for pair in chosen for text in pair),
            model_writer=model,
            vocab_size=settings.baseline.pieces,
            hard_vocab_limit=False,
            character_coverage=0.9999,
            num_threads=settings.threads or os.cpu_count(),
            minloglevel=2,
        )
    except RuntimeError as error:
        raise RunError(f"baseline.pieces: {str(error).rpartition('] ')[2]}") from error
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    pieces = processor.id_to_piece(list(range(3, len(processor))))  # after <unk>, <s> and </s>
    (work / "pieces.model").write_bytes(model.getvalue())
    with written_aside(work / "vocabulary") as aside:
        aside.write_text("".join(f"{piece}\n" for piece in pieces), "utf-8")


def checkpoints(work: Path) -> dict[int, Path]:
    """By step, the earliest first."""
    files = work.glob("model_step_*.pt")
    return dict(sorted((int(file.stem.rpartition("_")[2]), file) for file in files))


def train(work: Path, settings: Settings, done: int) -> Generator[int]:
    """Goes on from step `done`. Yields the step of each new checkpoint, once that is whole."""
    config = _config(work, settings) | (
        {"train_from": checkpoints(work)[done].name} if done else {}
    )
    (work / "config.yaml").write_text(json.dumps(config, indent=1))
    env = dict(os.environ)
    if settings.threads:
        env["OMP_NUM_THREADS"] = str(settings.threads)
    if index := settings.device.partition(":")[2]:
        visible = env.get("CUDA_VISIBLE_DEVICES")
        env["CUDA_VISIBLE_DEVICES"] = visible.split(",")[int(index)] if visible else index
    child = subprocess.Popen(
        [python_with(OPENNMT), "-I", "-W", "ignore", "-c", TRAIN, "-config", "config.yaml"],
        cwd=work,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        process_group=0,  # so that its workers end with it
    )
    log, saving, line = work / "opennmt.log", None, ""
    with child, log.open("a", buffering=1, encoding="utf-8") as file:
        try:
            for line in child.stdout or ():
                file.write(line)
                if found := re.search(r"Saving checkpoint .*_step_(\d+)", line):
                    if saving:
                        yield saving
                    saving = int(found[1])
                elif "OOM - batch removed" in line:
                    raise RunError("out of memory: lower baseline.batch_tokens, and accumulate")
                elif found := re.search(r"Step +(\d+).*", line):
                    if saving:
                        logger.info("%s", " ".join(found[0].split()))
                        yield saving
                    saving = None
            if child.wait():
                raise RunError(f"OpenNMT-py failed: {line.strip()[:200]}; see {log}")
            if saving:
                yield saving
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)


def _config(work: Path, settings: Settings) -> dict[str, Any]:
    plan = settings.baseline
    width, heads, encoder_layers, decoder_layers = SIZES[plan.size]
    device = choose_device(settings.device)
    gpus = 0 if device.type == "cpu" else torch.cuda.device_count() if device.index is None else 1
    with (work / "train.src").open("rb") as file:
        bucket = min(BUCKET, sum(1 for _ in file))
    with socket.create_server(("127.0.0.1", 0)) as free:  # or two trainings would share one
        port = free.getsockname()[1]
    return {
        "data": {"train": {"path_src": "train.src", "path_tgt": "train.tgt", "weight": 1}},
        "transforms": ["sentencepiece", "filtertoolong"],
        **dict.fromkeys(("src_subword_model", "tgt_subword_model"), "pieces.model"),
        **dict.fromkeys(("src_seq_length", "tgt_seq_length"), plan.max_length),
        "src_vocab": "vocabulary",
        "src_vocab_size": plan.pieces,
        **dict.fromkeys(("share_vocab", "share_embeddings", "share_decoder_embeddings"), True),
        **dict.fromkeys(("encoder_type", "decoder_type"), "transformer"),
        **dict.fromkeys(("hidden_size", "word_vec_size"), width),
        "enc_layers": encoder_layers,
        "dec_layers": decoder_layers,
        "heads": heads,
        "transformer_ff": 4 * width,
        "position_encoding": True,
        "self_attn_type": "scaled-dot",  # its flash path calls what later torch deprecates
        "param_init": 0,
        "param_init_glorot": True,
        "dropout": [plan.dropout],
        "attention_dropout": [plan.dropout],
        "label_smoothing": plan.label_smoothing,
        "optim": "adam",
        "adam_beta2": 0.98,
        "max_grad_norm": 1,
        "decay_method": "noam",
        "warmup_steps": plan.warmup,
        "learning_rate": plan.learning_rate * (width * plan.warmup) ** 0.5,  # which noam divides by
        # Without a running mean of the weights, any later training at a low rate looks like a gain.
        "average_decay": 0.0005,
        **dict.fromkeys(("batch_type", "normalization"), "tokens"),
        "batch_size": plan.batch_tokens,
        "accum_count": [plan.accumulation],
        "bucket_size": bucket,
        "num_workers": plan.workers,
        "prefetch_factor": 100,
        "model_dtype": "fp16" if gpus and settings.precision != "fp32" else "fp32",
        "world_size": max(gpus, 1),
        "gpu_ranks": list(range(gpus)),
        "master_ip": "127.0.0.1",
        "master_port": port,
        "timeout": 3600,  # seconds that the other GPUs wait while the first saves
        "seed": settings.seed + 1,  # it takes 0 for none
        "save_model": "model",
        "train_steps": plan.steps,
        "save_checkpoint_steps": plan.every,
        "report_every": 20,
    }
