"""M2M100 and NLLB: Marian's layers with the norms first, and a token for each side's language."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from trainer.engine.transformer import Transformer, Weights
from trainer.errors import ModelError
from trainer.formats import marian, tokenizer_json
from trainer.model import Model
from trainer.settings import ModelOptions
from trainer.text.segmenters import Tokenizer
from trainer.text.vocabulary import Vocabulary

POSITIONS = 5000  # its table has no end, and this is the size that OpenNMT-py opens
SUBWORDS = "sentencepiece.bpe.model"
# Their tokens follow those of vocab.json in this order, which its files need not give.
_M2M100_CODES = """af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy
    ga gd gl gu ha he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml
    mn mr ms my ne nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th tl tn tr
    uk ur uz vi wo xh yi yo zh zu"""
_LANGUAGE = re.compile(r"__[a-z]{2,3}__|[a-z]{3}_[A-Z][a-z]{3}")  # M2M100's, or NLLB's


def vocabularies(
    name: str, folder: Path, files: dict[str, Any], pair: tuple[str, str], options: ModelOptions
) -> tuple[Vocabulary, Vocabulary]:
    size = files["config.json"]["vocab_size"]
    if "tokenizer.json" in files:
        tokenizer, pieces, reserved = tokenizer_json.read(files.pop("tokenizer.json"), size)
    else:
        tokenizer, pieces, reserved = _m2m100_text(folder, files, size)

    def token(code: str, side: str, given: str | None) -> list[str]:
        languages = filter(_LANGUAGE.fullmatch, reserved)
        fitting = [p for p in languages if marian.language(p.strip("_")) == marian.language(code)]
        if given is None and len(fitting) != 1:
            choices = "".join(f" {each}" for each in fitting)
            raise ModelError(f"{name}: set loading.{side}_prefix to its token for {code}{choices}")
        return fitting if given is None else given.split()

    start = pieces[files["config.json"]["decoder_start_token_id"]]
    source = token(pair[0], "source", options.source_prefix)
    target = [start, *token(pair[1], "target", options.target_prefix)]
    return (
        Vocabulary(tokenizer, pieces, reserved, source, ["</s>"]),
        Vocabulary(tokenizer, pieces, reserved, target, ["</s>"]),
    )


def model(name: str, config: dict[str, Any], weights: Weights) -> Transformer:
    arch = marian.architecture(name, config)
    arch = replace(arch, post_norm=False, output_bias=False, max_distance=POSITIONS)
    # As in fairseq: positions count from after the padding's id, and the slowest speed is 1e-4.
    positions = torch.arange(arch.max_distance) + config["pad_token_id"] + 1
    angles = positions[:, None] * torch.logspace(0, -4, arch.width // 2, dtype=torch.float64)
    return marian.network(name, arch, weights, torch.cat([angles.sin(), angles.cos()], 1).float())


def export(model: Model) -> tuple[Weights, dict[str, Any]]:
    raise ModelError("M2M100 and NLLB can be exported only with --opennmt")


def _m2m100_text(
    folder: Path, files: dict[str, Any], size: int
) -> tuple[Tokenizer, list[str], list[str]]:
    if files.get("tokenizer_config.json", {}).get("language_codes", "m2m100") != "m2m100":
        raise ModelError(f"{folder}: of the kinds of language_codes, only m2m100 is supported")
    ids = files.pop("vocab.json")
    pieces = [*sorted(ids, key=ids.get), *(f"__{code}__" for code in _M2M100_CODES.split())]
    pieces += [f"<unused_{index}>" for index in range(len(pieces), size)]
    reserved = ["<s>", "<pad>", "</s>", "<unk>", *pieces[len(ids) :]]
    return Tokenizer("sentencepiece", (folder / SUBWORDS).read_bytes()), pieces, reserved
