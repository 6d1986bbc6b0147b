"""keepup and its peers, for speed.py. Each method gives the seconds of the work alone."""

import os
import time
from functools import partial, wraps
from itertools import islice
from pathlib import Path

import torch
import torch._dynamo  # the first optimiser imports it; that is start-up

from producers.files import read_rows
from trainer import formats
from trainer.engine import hardware, search
from trainer.engine.packing import fill_batches
from trainer.formats import native
from trainer.learning.updates import Updater
from trainer.settings import Online, Stages
from trainer.sidecar.calls import Sidecar
from trainer.sidecar.environments import OPENNMT

PAIR = ("en", "fr")
RATE, SGD_RATE, BATCH_TOKENS = 2e-4, 0.005, 1024
WARM_UP = [("Order.", "Silence."), ("Some hon. members: Agreed.", "Des voix: D'accord.")]
LENGTH_RATIO = 1.25  # random weights never stop, so they are cut at a real translation's length
GPU = torch.cuda.is_available()


def clock():
    if GPU:
        torch.cuda.synchronize()
    return time.perf_counter()


def timed(method):
    @wraps(method)
    def wrapper(*args):
        started = clock()
        method(*args)
        return clock() - started

    return wrapper


class Keepup:
    def __init__(self, folder, args):
        self.folder, self.args = folder, args
        self.updater = Updater(formats.load(str(folder / "base.pt"), PAIR).place())
        if args.random:
            search.longest_output = lambda source: int(LENGTH_RATIO * len(source) + 5)
        self.updater.model.translate(["Order."])
        Updater(self.updater.model.copy()).learn_stage(WARM_UP, Stages(epochs=1))

    @timed
    def translate(self, sources, singly):
        groups = [[source] for source in sources] if singly else [sources]
        self.outputs = [o for group in groups for o in self.updater.model.translate(group)]

    @timed
    def train(self, pairs):
        args = self.args
        settings = Stages(learning_rate=RATE, batch_tokens=args.batch, epochs=args.epochs)
        self.updater.learn_stage(pairs, settings, args.seed)
        native.save(self.updater.model, self.folder)

    @timed
    def prepare(self):
        with self.updater.model.inference():
            pass

    @timed
    def update(self, pairs):
        for pair in pairs:
            self.updater.learn_sentence(pair, Online(optimizer="sgd", learning_rate=SGD_RATE))


class Transformers:
    """Trains with Transformers, and translates with CTranslate2 in int8."""

    def __init__(self, folder, args):
        import ctranslate2
        import transformers

        hardware.keep_freed_memory()
        hardware.choose_device("auto")  # for its choice of attention kernels
        self.folder, self.args, self.device = folder, args, "cuda" if GPU else "cpu"
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
        self.model = transformers.T5ForConditionalGeneration.from_pretrained(args.model)
        self.model.to(self.device).eval()  # no dropout
        self.prefix = self.model.config.task_specific_params["translation_en_to_fr"]["prefix"]
        self.bf16 = hardware.uses_bf16(self.model.device, "auto")
        self.model.save_pretrained(folder / "trained")
        self.tokenizer.save_pretrained(folder / "trained")
        self._write_vocabulary_map()
        self.prepare()
        threads = torch.get_num_threads()
        self.for_one = ctranslate2.Translator(
            str(folder / "ct2"), self.device, intra_threads=threads
        )
        self.translate(["Order."], True)

    def _write_vocabulary_map(self):
        """An output may have its source's pieces, and those of the file's later targets."""
        later = islice(read_rows([self.args.file], PAIR), self.args.skip + 2 * self.args.size, None)
        usual = {piece for row in later for piece in self.tokenizer.tokenize(row.target)}
        lines = ["\t" + " ".join(usual), *(f"{x}\t{x}" for x in self.tokenizer.get_vocab())]
        (self.folder / "vmap.txt").write_text("\n".join(lines), "utf-8")

    @timed
    def prepare(self):
        import ctranslate2

        converter = ctranslate2.converters.TransformersConverter(str(self.folder / "trained"))
        converted = converter.convert(
            str(self.folder / "ct2"), str(self.folder / "vmap.txt"), "int8", force=True
        )
        # A thread for each batch is quicker than all threads on one.
        workers = 1 if GPU else torch.get_num_threads()
        self.engine = ctranslate2.Translator(
            converted, self.device, inter_threads=workers, intra_threads=1
        )

    @timed
    def translate(self, sources, singly):
        tokenizer = self.tokenizer
        pieces = [[*tokenizer.tokenize(self.prefix + source), "</s>"] for source in sources]
        options = {"beam_size": 1, "max_batch_size": 2048, "batch_type": "tokens"}
        options["use_vmap"] = not GPU
        groups = [[each] for each in pieces] if singly else [pieces]
        engine = self.for_one if singly else self.engine
        found = [r for group in groups for r in engine.translate_batch(group, **options)]
        self.outputs = [
            tokenizer.decode(tokenizer.convert_tokens_to_ids(r.hypotheses[0])) for r in found
        ]

    @timed
    def train(self, pairs):
        optimizer = torch.optim.Adam(self.model.parameters(), RATE, (0.9, 0.98), fused=True)
        lengths = [len(ids) for ids in self.tokenizer([t for _, t in pairs]).input_ids]
        order = sorted(range(len(pairs)), key=lengths.__getitem__)
        batches = list(fill_batches(order, lengths, self.args.batch, padded=False))
        torch.manual_seed(self.args.seed)
        for _ in range(self.args.epochs):
            for index in torch.randperm(len(batches)):
                self._step([pairs[i] for i in batches[index]], optimizer)
        self.model.save_pretrained(self.folder / "trained")

    @timed
    def update(self, pairs):
        optimizer = torch.optim.SGD(self.model.parameters(), SGD_RATE, fused=True)
        for pair in pairs:
            self._step([pair], optimizer)

    def _step(self, pairs, optimizer):
        sources, targets = [self.prefix + s for s, _ in pairs], [t for _, t in pairs]
        batch = self.tokenizer(sources, text_target=targets, padding=True, return_tensors="pt")
        batch["labels"][batch["labels"] == self.tokenizer.pad_token_id] = -100
        with torch.autocast(self.device, torch.bfloat16, enabled=self.bf16):
            loss = self.model(**batch.to(self.device), use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()


class OpenNmt:
    """In its own Python: see opennmt_peer.py."""

    def __init__(self, folder, args):
        os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"
        given = {key: value for key, value in vars(args).items() if not isinstance(value, Path)}
        given |= {"rate": RATE, "sgd_rate": SGD_RATE, "length_ratio": LENGTH_RATIO}
        file = Path(__file__).with_name("opennmt_peer.py")
        peer = Sidecar(OPENNMT, file, "OpenNmt", str(folder), given)
        self.call = peer.call
        self.train, self.update = partial(peer.call, "train"), partial(peer.call, "update")
        if GPU:  # where the first use of each library is slow
            self.update(WARM_UP)

    def translate(self, sources, singly):
        seconds, self.outputs = self.call("translate", sources, singly)
        return seconds

    def prepare(self):
        return 0


SYSTEMS = {"keepup": Keepup, "Transformers+CTranslate2": Transformers, "OpenNMT-py": OpenNmt}
