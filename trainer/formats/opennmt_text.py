"""OpenNMT-py's transforms and vocabularies, as our two `Vocabulary` objects and back."""

import ast
import json
import re
from pathlib import Path
from typing import Any

from trainer.errors import ModelError
from trainer.settings import ModelOptions
from trainer.text.segmenters import Tokenizer
from trainer.text.vocabulary import Vocabulary

TOKENIZERS = ("sentencepiece", "bpe", "onmt_tokenize")
# These filter or vary training data, and leave text to be translated as it is.
HARMLESS = ("filtertoolong", "clean", "switchout", "tokendrop", "tokenmask", "uppercase")
LANGUAGE = re.compile(r"[a-z]{3}_[A-Z][a-z]{3}")  # NLLB's, such as fra_Latn
RESERVED = re.compile(
    rf"<(unk|blank|s|/s|mask|pad|extra_id_\d+|unused_\d+)>|averyunlikelytoken\d*|{LANGUAGE.pattern}"
)


def vocabularies(
    path: Path, opt: dict[str, Any], vocab: dict[str, Any], options: ModelOptions
) -> tuple[Vocabulary, Vocabulary]:
    listed = opt["data"].values() if isinstance(opt.get("data"), dict) else []
    corpora = [opt | {k: v for k, v in c.items() if v is not None} for c in listed] or [opt]
    transforms = list(dict.fromkeys(t for c in corpora for t in c.get("transforms") or []))
    kind = next((name for name in transforms if name in TOKENIZERS), None)
    if not options.tokenizer:
        _check_transforms(path, opt, transforms, kind)
    sides = []
    for index, side in enumerate(("src", "tgt")):
        given = options.tokenizer and Path(options.tokenizer[index % len(options.tokenizer)])
        pieces = list(vocab[side])
        stored = "src" if opt.get("share_vocab") else side
        tokenizer = _tokenizer(path, opt, stored, kind, given or None, pieces)
        sides.append(Vocabulary(tokenizer, pieces, [p for p in pieces if RESERVED.fullmatch(p)]))
    source, target = sides
    multilingual = any(LANGUAGE.fullmatch(piece) for piece in target.reserved)
    if multilingual and None in (options.source_prefix, options.target_prefix):
        raise ModelError(
            f"{path} knows many languages: set loading.source_prefix and loading.target_prefix "
            "to language tokens, such as eng_Latn and fra_Latn"
        )

    def affix(vocabulary: Vocabulary, key: str, setting: str) -> list[str]:
        transform = key.partition("_")[2]
        text = getattr(options, setting)
        if text is None:
            used = [c for c in corpora if transform in (c.get("transforms") or [])]
            texts = {(c.get(key) or "").strip() for c in used} or {""}
            if len(texts) > 1:
                raise ModelError(f"{path}: set loading.{setting} to one of {sorted(texts)}")
            text = texts.pop()
        if not (kind and transform in transforms[: transforms.index(kind)]):
            return text.split()  # added after tokenising, so these are pieces already
        return [p for w in text.split() for p in ([w] if w == "</s>" else vocabulary.split(w))]

    source.prefix = affix(source, "src_prefix", "source_prefix")
    source.suffix = affix(source, "src_suffix", "source_suffix")
    start = vocab.get("decoder_start_token", "<s>")
    target.prefix, target.suffix = [start, *affix(target, "tgt_prefix", "target_prefix")], ["</s>"]
    return source, target


def export(
    source: Vocabulary, target: Vocabulary, checkpoint: Path
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Writes the subword models beside the checkpoint. Returns its vocab and its text options."""
    options: dict[str, Any] = {}
    vocab: dict[str, Any] = {"data_task": "seq2seq", "decoder_start_token": target.prefix[0]}
    # T5 starts from its padding token, which OpenNMT-py hides from attention when it trains.
    from_t5 = target.prefix[0] == "<pad>"
    for side, vocabulary in (("src", source), ("tgt", target)):
        vocab[side], tokenizer = vocabulary.pieces, vocabulary.tokenizer
        if from_t5:
            vocab[side] = [*("<blank>" if p == "<pad>" else p for p in vocab[side]), "<s>"]
            vocab["decoder_start_token"] = "<s>"
        file = checkpoint.resolve().with_name(f"{checkpoint.name}.{side}.subwords")
        file.write_bytes(tokenizer.model)
        options[f"{side}_subword_model"] = str(file)
        if tokenizer.kind == "onmt_tokenize":
            options[f"{side}_subword_type"] = tokenizer.subword_type
            options[f"{side}_onmttok_kwargs"] = repr(tokenizer.options)
    affixes = {"src_prefix": source.prefix, "tgt_prefix": target.prefix[1:]}
    affixes["src_suffix"] = source.suffix
    added = list(dict.fromkeys(key.partition("_")[2] for key, value in affixes.items() if value))
    # After tokenising, it turns the other side's empty affix into <unk>; before, that vanishes.
    as_text = all(
        source.split(source.segmenter.join(pieces)) == pieces or pieces == ["</s>"]
        for pieces in affixes.values()
    )
    for key, pieces in affixes.items():
        if pieces:
            plain = as_text and pieces != ["</s>"]
            options[key] = source.segmenter.join(pieces) if plain else " ".join(pieces)
    kind = source.tokenizer.kind
    options["transforms"] = [*added, kind] if as_text else [kind, *added]
    return vocab, options


def _check_transforms(
    path: Path, opt: dict[str, Any], transforms: list[str], kind: str | None
) -> None:
    if kind is None:
        raise ModelError(
            f"{path} was trained on text tokenised beforehand and does not say how: "
            "give --tokenizer FILE (a SentencePiece model, BPE codes or pyonmttok options as JSON)"
        )
    unknown = [t for t in transforms if t not in (kind, "prefix", "suffix", *HARMLESS)]
    unknown += [
        o for o in ("gpt2_pretok", "src_vocab_threshold", "tgt_vocab_threshold") if opt.get(o)
    ]
    if unknown:
        raise ModelError(f"{path}: {unknown[0]} is not supported; --tokenizer FILE runs without it")


def _tokenizer(
    path: Path, opt: dict[str, Any], side: str, kind: Any, given: Path | None, pieces: list[str]
) -> Tokenizer:
    file = given or _stored_file(path, opt, side)
    try:
        if file.suffix == ".json":
            tokenizer = _from_options(file)
        elif kind == "onmt_tokenize":
            kwargs = opt.get(f"{side}_onmttok_kwargs", {"mode": "none"})
            kwargs = ast.literal_eval(kwargs) if isinstance(kwargs, str) else kwargs
            tokenizer = Tokenizer(kind, file.read_bytes(), opt[f"{side}_subword_type"], kwargs)
        else:
            model = file.read_bytes()  # a SentencePiece model is binary; BPE codes are text
            tokenizer = Tokenizer(kind or ("sentencepiece" if b"\0" in model else "bpe"), model)
        segmenter = tokenizer.build()
    except (RuntimeError, ValueError, TypeError, KeyError) as error:
        raise ModelError(f"{file}: not a tokeniser that keepup can read: {error}") from error
    # The commonest pieces come first. With the wrong tokeniser they do not come back from text.
    common = [piece for piece in pieces[:2000] if not RESERVED.fullmatch(piece)]
    again = [new for piece in common for new in segmenter.split(segmenter.join([piece]))]
    marks = {mark for mark in ("▁", "@@", "￭") if sum(mark in p for p in common) > len(common) / 10}
    known = set(pieces)
    if sum(piece in known for piece in again) < len(again) / 2 or any(
        mark in segmenter.join(common) for mark in marks
    ):
        raise ModelError(f"{file}: this tokeniser does not fit the vocabulary of {path}")
    return tokenizer


def _stored_file(path: Path, opt: dict[str, Any], side: str) -> Path:
    """Checkpoints travel, so a copy beside one comes before the path that it names."""
    named = opt.get(f"{side}_subword_model")
    if not named:
        raise ModelError(f"{path}: whole-word vocabularies are not supported")
    for file in (path.parent / Path(named).name, Path(named)):
        if file.is_file():
            return file
    raise ModelError(f"{path}: put its {Path(named).name} beside it, or give --tokenizer FILE")


def _from_options(file: Path) -> Tokenizer:
    options = json.loads(file.read_bytes())
    subword_type = "bpe" if "bpe_model_path" in options else "sentencepiece"
    model = file.parent / options.pop(
        "bpe_model_path" if subword_type == "bpe" else "sp_model_path"
    )
    return Tokenizer("onmt_tokenize", model.read_bytes(), subword_type, options)
