"""A model with its vocabularies: text in, text out."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn

from trainer.engine import hardware, quantised, search
from trainer.engine.architecture import Role
from trainer.engine.packing import Ids, fill_batches
from trainer.engine.search import Task
from trainer.engine.transformer import Transformer
from trainer.errors import ModelError
from trainer.settings import Decoding, Precision
from trainer.text.reader import Reader
from trainer.text.sentences import LONGEST_PART, joined, parts
from trainer.text.vocabulary import Vocabulary

GREEDY = Decoding()
CPU_BATCH_TOKENS = 2048  # in a larger batch, padding and cache misses cost more than it saves
Pair = tuple[str, str]


@dataclass(frozen=True)
class Origin:
    """What an export needs from the checkpoint that the model came from."""

    format: Literal["opennmt", "t5", "marian", "m2m_100"]
    pair: tuple[str, str]
    files: dict[str, Any] = field(default_factory=dict)  # its JSON files, by name


@dataclass
class Model:
    network: Transformer
    source: Vocabulary
    target: Vocabulary
    origin: Origin
    bf16: bool = False
    quantised: bool = False  # decodes with a quantised twin, which takes a moment to make

    def place(self, device: str = "auto", precision: Precision = "auto") -> Self:
        quantised.drop_twins(self.network)
        hardware.keep_few_kernels()
        hardware.keep_freed_memory()
        self.network.to(hardware.choose_device(device))
        self.bf16 = hardware.uses_bf16(self.network.device, precision)
        pays = self.network.device.type == "cpu" and self.network.arch.width >= quantised.NARROWEST
        self.quantised = precision == "auto" and pays and quantised.AVAILABLE
        return self

    def copy(self) -> Self:
        """One that can learn without changing this one."""
        source, target = replace(self.source), replace(self.target)
        return replace(self, network=deepcopy(self.network), source=source, target=target)

    def autocast(self) -> torch.autocast:
        """Arithmetic in bf16 where chosen. Weights stay fp32, in which small updates survive."""
        return torch.autocast(self.network.device.type, torch.bfloat16, enabled=self.bf16)

    @contextmanager
    def inference(self, rough: bool = False) -> Iterator[Transformer]:
        """Gives the network to run. Threads may do so together, while nothing trains it."""
        network = quantised.twin(self.network, rough) if self.quantised else self.network
        bf16 = self.bf16 and not self.quantised
        # Inference mode would keep autocast from caching its bf16 copies of the weights.
        with replace(self, bf16=bf16).autocast(), torch.inference_mode(not bf16), torch.no_grad():
            yield network

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.origin.pair, self.source, self.target)

    @property
    def rules(self) -> search.Rules:
        ids = self.target.ids
        end = ids[self.target.suffix[-1]]
        banned = [ids[piece] for piece in self.target.reserved if ids[piece] != end]
        return search.Rules([ids[piece] for piece in self.target.prefix], end, banned)

    def translate(self, texts: Sequence[str], decoding: Decoding = GREEDY) -> list[str]:
        split = [self.parts(text, decoding) for text in texts]
        unique = list(dict.fromkeys(p.strip() for each in split for p in each if p.strip()))
        outputs = dict(zip(unique, self.translate_parts(unique, decoding), strict=True))
        return [joined(each, [outputs.get(p.strip(), "") for p in each]) for each in split]

    @property
    def longest_part(self) -> int:
        return min(LONGEST_PART, self.network.arch.longest_sequence // 2)

    def parts(self, text: str, decoding: Decoding) -> list[str]:
        longest = self.longest_part
        return parts(text, lambda x: len(self.split_source(x)), decoding.split_tokens, longest)

    def translate_parts(
        self,
        texts: Sequence[str],
        decoding: Decoding,
        processor: search.LogitsProcessor | None = None,
        *,
        extra: Sequence[search.LogitsProcessor] = (),
        prefixes: Sequence[str] = (),
    ) -> list[str]:
        """`extra` processors follow the first. Each output starts with its text's prefix."""
        processors = [processor, *extra] if processor else extra
        # A text with nothing to read stands in as one unknown piece, and its output is dropped.
        pieces = [self.split_source(text) for text in texts]
        sources = [self.source.frame(each or [self.source.unknown]) for each in pieces]
        given = [self.split_target(p) if p else [] for p in prefixes or [""] * len(texts)]
        found = self.search(sources, decoding, processors, [self.target.ids_of(p) for p in given])
        spare, outputs = [piece for each in processors for piece in each.spare], []
        first = len(self.target.pieces) + len(spare)
        for read, prefix, ids in zip(pieces, given, found, strict=True):
            # The prefix is printed from its own pieces, since the model may lack some of them.
            ids = [*range(first, first + len(prefix)), *(ids[len(prefix) :] if read else ())]
            outputs.append(self.target.text(ids, spare + prefix))
        return outputs

    def split_source(self, text: str) -> list[str]:
        """Kinds of space matter in what we write, not in what we read."""
        return self.source.split(" ".join(text.split()))

    def split_target(self, text: str) -> list[str]:
        return self.target.split(re.sub(r"[ \t\r\n]+", " ", text))

    def split_pairs(
        self, pairs: Sequence[Pair], longest: int
    ) -> list[tuple[list[str], list[str]] | None]:
        """None for a pair with more than `longest` tokens on a side, or than the model takes."""
        frame = max(len(side.prefix) + len(side.suffix) for side in (self.source, self.target))
        longest = min(longest, self.network.arch.longest_sequence - frame)
        split = [(self.split_source(source), self.split_target(target)) for source, target in pairs]
        return [pair if max(map(len, pair)) <= longest else None for pair in split]

    def search(
        self,
        sources: Sequence[Ids],
        decoding: Decoding = GREEDY,
        processors: Sequence[search.LogitsProcessor] = (),
        prefixes: Sequence[Ids] = (),
    ) -> list[list[int]]:
        if not sources:
            return []
        lengths = [len(source) for source in sources]
        order = sorted(range(len(sources)), key=lengths.__getitem__)
        device, most = self.network.device, decoding.batch_tokens
        budget = (min(most, CPU_BATCH_TOKENS) if device.type == "cpu" else most) // decoding.beam
        # The longest first, so that rows leave from the end, and the last batches are quick.
        batches = [each[::-1] for each in fill_batches(order, lengths, budget, padded=True)][::-1]
        stand_ins = self.target.ids_of([piece for each in processors for piece in each.spare])

        def task_of(batch: list[int]) -> Task:
            return Task(
                [sources[index] for index in batch],
                [prefixes[index] if prefixes else () for index in batch],
                self.rules,
                [processor.select(batch) for processor in processors],
                stand_ins,
            )

        searched = partial(self._search_batch, task_of, decoding.beam)
        found = hardware.side_by_side(searched, batches, device)
        outputs = dict(zip(chain(*batches), chain(*found), strict=True))
        return [outputs[index] for index in range(len(sources))]

    def _search_batch(
        self, task_of: Callable[[list[int]], Task], beam: int, batch: list[int]
    ) -> list[list[int]]:
        """In halves, if it runs out of memory."""
        try:
            with self.inference() as network:
                if beam == 1:
                    return search.greedy(network, task_of(batch))
                return search.beam_search(network, task_of(batch), beam)
        except torch.OutOfMemoryError as error:
            if len(batch) == 1:
                raise ModelError(hardware.TOO_SMALL) from error
        halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
        return [ids for half in halves for ids in self._search_batch(task_of, beam, half)]

    @torch.no_grad()
    def grow(self, source_pieces: list[str], target_pieces: list[str]) -> bool:
        """Gives each piece that the model lacks an id and rows. Says whether there were any."""
        network = self.network
        quantised.drop_twins(network)
        sides: list[tuple[list[Vocabulary], list[str], tuple[Role, ...]]] = [
            ([self.source], source_pieces, ("source",)),
            ([self.target], target_pieces, ("target", "output")),
        ]
        if network.arch.share_embeddings:
            sides = [([self.source, self.target], source_pieces + target_pieces, sides[1][2])]
        grew = False
        for vocabularies, pieces, roles in sides:
            if new := vocabularies[0].missing(pieces):
                grew = True
                for name in {network.arch.table_of(role) for role in roles}:
                    network.tables[name] = _with_rows(network.tables[name], vocabularies[0], new)
                if "output" in roles and network.output_bias is not None:
                    network.output_bias = _with_rows(network.output_bias, vocabularies[0], new)
                for vocabulary in vocabularies:
                    vocabulary.add(new)
        self.target.note_contexts(target_pieces)
        return grew

    def weights_sha256(self) -> str:
        digest = hashlib.sha256()
        for name, tensor in sorted(self.network.state_dict().items()):
            digest.update(name.encode())
            digest.update(tensor.cpu().numpy().data)
        return digest.hexdigest()


def _with_rows(table: Tensor, vocabulary: Vocabulary, pieces: list[str]) -> nn.Parameter:
    """New rows start near <unk>'s, which stood for these characters when the model was trained.

    Each leans towards its character's relatives and a random row of its own, which tell it from
    the others. Being a mean, it does not win where neither <unk> nor a relative would have.
    """
    mean, spread, rows = table.mean(0), table.std(0), []
    unknown = table[vocabulary.ids[vocabulary.unknown]]
    for piece in pieces:
        seed = int.from_bytes(hashlib.sha256(piece.encode()).digest()[:4])
        noise = torch.randn(mean.shape, generator=torch.Generator().manual_seed(seed)).to(mean)
        own = torch.cat([table[vocabulary.relatives(piece)], (mean + noise * spread)[None]])
        rows.append(unknown.lerp(own.mean(0), 0.25))
    return nn.Parameter(torch.cat([table, torch.stack(rows)]))
