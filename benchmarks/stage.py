"""One stage (translate 500 sentences, train one epoch, save the model) beside OpenNMT-py.

    python benchmarks/stage.py HANSARD.tsv.gz

Both get the same weights, sentences, threads, batch size and optimiser, and no dropout. Each is
timed inside its own process, with the model already loaded: start-up is charged to neither.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import sacrebleu

RATE, BATCH_TOKENS = 2e-4, 1024


def lines(path):
    return path.read_text("utf-8").splitlines()


def keepup_stage(folder, _):
    import torch._dynamo  # noqa: F401 (the first optimiser imports it; that is start-up)

    from trainer import formats
    from trainer.formats import native
    from trainer.learning import Learner
    from trainer.settings import Stages

    translator = formats.load(str(folder / "base.pt"), ("en", "fr")).place()
    sources, targets = lines(folder / "source"), lines(folder / "target")
    started = time.perf_counter()
    outputs = translator.translate(sources)
    translated = time.perf_counter()
    settings = Stages(learning_rate=RATE, batch_tokens=BATCH_TOKENS)
    Learner(translator).learn_stage(list(zip(sources, targets, strict=True)), settings)
    native.save(translator, folder)
    seconds = {"translate": translated - started, "train": time.perf_counter() - translated}
    formats.opennmt.save(translator, folder / "keepup.pt")
    return outputs, seconds, "keepup.pt"


def opennmt_stage(folder, batch_tokens):
    import torch
    from onmt.bin import train, translate
    from onmt.trainer import Trainer
    from onmt.translate.translator import Inference

    seconds = {}

    def timed(owner, method, name):
        original = getattr(owner, method)

        def wrapper(*args, **kwargs):
            started = time.perf_counter()
            result = original(*args, **kwargs)
            seconds[name] = time.perf_counter() - started
            return result

        setattr(owner, method, wrapper)

    def one_epoch(batches, left):  # its single_pass option never stops
        for batch in batches:
            yield batch
            if (left := left - len(batch[0]["srclen"])) <= 0:
                return

    size, train_forever = len(lines(folder / "source")), Trainer.train
    Trainer.train = lambda self, batches, *args, **kwargs: train_forever(
        self, one_epoch(batches, size), *args, **kwargs
    )
    timed(Inference, "_translate", "translate")
    timed(Trainer, "train", "train")
    gpu = torch.cuda.is_available()
    sys.argv[1:] = [
        *("-config", str(folder / "base.pt.yaml"), "-src", str(folder / "source")),
        *("-output", str(folder / "output"), "-beam_size", "1", "-max_length_ratio", "3"),
        *("-batch_type", "tokens", "-batch_size", str(batch_tokens), "-gpu", "0" if gpu else "-1"),
    ]
    translate.main()
    text = json.loads((folder / "base.pt.yaml").read_text())
    corpus = {key: text[key] for key in ("transforms", "src_prefix", "src_suffix")}
    corpus |= {"path_src": str(folder / "source"), "path_tgt": str(folder / "target")}
    config = {key: text[key] for key in ("src_subword_model", "tgt_subword_model")} | {
        "data": {"stage": corpus | {"tgt_prefix": "", "tgt_suffix": ""}},
        "src_vocab": str(folder / "source"),  # required, and unused with train_from
        "share_vocab": True,
        "train_from": str(folder / "base.pt"),
        "save_model": str(folder / "opennmt"),
        "bucket_size": size,
        "reset_optim": "all",
        "optim": "adam",
        "adam_beta2": 0.98,
        "learning_rate": RATE,
        "decay_method": "none",
        "max_grad_norm": 1,
        "batch_type": "tokens",
        "batch_size": BATCH_TOKENS,
        "normalization": "tokens",
        "dropout": [0.0],
        "attention_dropout": [0.0],
        "num_workers": 0,
        "seed": 1,
        **({"gpu_ranks": [0], "model_dtype": "fp16"} if gpu else {}),
    }
    checkpoint = torch.load(folder / "base.pt")  # it takes dropout from here
    checkpoint["opt"].dropout = checkpoint["opt"].attention_dropout = [0.0]
    torch.save(checkpoint, folder / "base.pt")
    (folder / "train.yaml").write_text(json.dumps(config))
    sys.argv[1:] = ["-config", str(folder / "train.yaml")]
    train.main()
    return lines(folder / "output"), seconds, next(folder.glob("opennmt_step_*.pt")).name


SYSTEMS = {"keepup": keepup_stage, "OpenNMT-py": opennmt_stage}


def run_alone(system, folder, batch_tokens):
    command = [sys.executable, __file__, folder, "--system", system, "--peer-batch", batch_tokens]
    env = os.environ | {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
    done = subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads((folder / "result.json").read_text())


def compare(args):
    from producers.files import read_rows
    from trainer import formats

    rows = list(read_rows([args.file], ("en", "fr")))[args.skip :]
    stage, following = rows[: args.size], rows[args.size : 2 * args.size]

    def bleu(outputs, rows):
        return sacrebleu.corpus_bleu(outputs, [[row.target for row in rows]]).score

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        formats.opennmt.save(formats.load(args.model, ("en", "fr")), folder / "base.pt")
        for side in ("source", "target"):
            (folder / side).write_text("".join(getattr(r, side) + "\n" for r in stage), "utf-8")
        totals, last = {system: [] for system in SYSTEMS}, {}
        for _ in range(args.repeats):
            for system in SYSTEMS:
                last[system] = _, seconds, _ = run_alone(system, folder, args.peer_batch)
                totals[system].append(sum(seconds.values()))
                print(f"{system:11}", *(f"{k} {v:5.1f} s " for k, v in seconds.items()), flush=True)
        ratios = [theirs / ours for ours, theirs in zip(*totals.values(), strict=True)]
        print(f"speed-up {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")
        for system, (outputs, _, trained) in last.items():
            translator = formats.load(str(folder / trained), ("en", "fr")).place()
            after = bleu(translator.translate([row.source for row in following]), following)
            print(
                f"{system:11} BLEU {bleu(outputs, stage):.2f}, then {after:.2f} on the next stage"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--skip", type=int, default=1000, help="rows before the stage")
    parser.add_argument("--size", type=int, default=500)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer-batch", type=int, default=4096, help="tokens, in its decoding")
    parser.add_argument("--system", choices=SYSTEMS, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.system:
        result = SYSTEMS[args.system](args.file, args.peer_batch)
        (args.file / "result.json").write_text(json.dumps(result))
    else:
        compare(args)
