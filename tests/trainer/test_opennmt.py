"""OpenNMT-py checkpoints in and out, with OpenNMT-py as the oracle."""

import json

import pytest
import torch

from tests.support import oracles, toy
from tests.support.oracles import SOURCES, opennmt_checkpoint, opennmt_model
from trainer import formats
from trainer.errors import ModelError
from trainer.formats import native, opennmt
from trainer.learning.updates import Updater
from trainer.settings import Decoding, ModelOptions, Stages

PAIR = ("en", "fr")
TIED = {"share_vocab": True, "share_embeddings": True, "share_decoder_embeddings": True}
NLLB = TIED | {
    "specials": ["<s>", "<blank>", "</s>", "<unk>", "eng_Latn", "fra_Latn", "deu_Latn"],
    "decoder_start_token": "</s>",
    "position_encoding": True,
    "position_encoding_type": "SinusoidalConcat",
    "add_qkvbias": True,
    "add_ffnbias": True,
    "data": {
        "corpus": {
            "transforms": ["sentencepiece", "prefix", "suffix", "filtertoolong"],
            "src_prefix": "eng_Latn",
            "tgt_prefix": "deu_Latn",
            "src_suffix": "</s>",
        }
    },
}
TO_FRENCH = ModelOptions(source_prefix="eng_Latn", target_prefix="fra_Latn")
ARCHITECTURES = {
    "sinusoidal": {"position_encoding": True},
    "tied": TIED | {"position_encoding": True, "add_ffnbias": True},
    "shared-input": {"share_vocab": True, "share_embeddings": True, "position_encoding": True},
    "tied-output": {"share_decoder_embeddings": True, "position_encoding": True, "dec_layers": 1},
    "safetensors": {"position_encoding": True, "save_format": "safetensors"},
    "relative": {"max_relative_positions": 4, "pos_ffn_activation_fn": "gelu"},
    "buckets": {"max_relative_positions": 16, "relative_positions_buckets": 8},
    "rotary": {"max_relative_positions": -1, "layer_norm": "rms", "pos_ffn_activation_fn": "silu"},
    "rotary-interleaved": {"max_relative_positions": -1, "rotary_interleave": True},
    "rotary-partial": {"max_relative_positions": -1, "rotary_dim": 4, "rotary_theta": 500},
    "no-positions": {"pos_ffn_activation_fn": "gated-gelu", "add_ffnbias": True},
    "bpe": {"text": "bpe", "position_encoding": True},
    "onmt-tokenize": {"text": "onmt_tokenize", "position_encoding": True},
    "nllb": NLLB,
}


def load(path, options=formats.AS_STORED):
    return formats.load(str(path), PAIR, options)


def edit(path, change):
    checkpoint = torch.load(path, weights_only=False)
    change(checkpoint)
    torch.save(checkpoint, path)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_logits_and_greedy_output_agree_on_the_way_in_and_out(name, tmp_path):
    path = opennmt_checkpoint(tmp_path, **ARCHITECTURES[name])
    options = TO_FRENCH if name == "nllb" else formats.AS_STORED
    model = load(path, options)
    oracle = opennmt_model(path)
    oracles.assert_same_logits(model, oracle)

    target, sources = model.target, [source for source, _ in oracles.examples(model)]
    banned = [target.ids[piece] for piece in target.reserved if piece != "</s>"]
    for source, output in zip(sources, model.search(sources), strict=True):
        start = [target.ids[piece] for piece in target.prefix]
        logits = oracle(source, start + output)[len(start) - 1 :]
        chosen = logits.index_fill(1, torch.tensor(banned), -torch.inf).argmax(1).tolist()
        assert chosen[:-1] == output
        assert chosen[-1] == target.ids["</s>"] or len(output) == 3 * len(source) + 20

    Updater(model).learn_stage([("Ÿ naïve 😀", "Œ naïf 😀")], Stages())
    opennmt.save(model, tmp_path / "out.pt")
    oracle = opennmt_model(tmp_path / "out.pt")
    oracles.assert_same_logits(model, oracle)
    again = load(tmp_path / "out.pt", options)
    assert again.weights_sha256() == model.weights_sha256()
    assert oracles.examples(again) == oracles.examples(model)

    halved = model.copy().place("cpu", "bf16")
    losses = [
        Updater(t.copy()).learn_stage([("a", "le")], Stages(epochs=1)).loss for t in (halved, model)
    ]
    assert losses[0] == pytest.approx(losses[1], 0.05)
    assert len(halved.search(sources[:2], Decoding(beam=2))) == 2

    native.save(model, tmp_path)
    assert native.load(tmp_path).translate(SOURCES[:1]) == model.translate(SOURCES[:1])


@pytest.mark.parametrize("name", ["sinusoidal", "bpe", "onmt-tokenize", "nllb"])
def test_an_export_reads_and_writes_text_as_opennmt_does(name, tmp_path):
    path = opennmt_checkpoint(tmp_path, **ARCHITECTURES[name])
    model = load(path, TO_FRENCH if name == "nllb" else formats.AS_STORED)
    pairs = list(zip(SOURCES[:3], oracles.TARGETS, strict=False))
    pairs = [(source, " ".join(target.split()[:3])) for source, target in pairs]
    Updater(model).learn_stage(pairs, Stages(learning_rate=5e-3, epochs=60))
    sources, targets = map(list, zip(*pairs, strict=True))
    assert model.translate(sources) == targets
    config = opennmt.save(model, tmp_path / "out.pt")
    assert oracles.opennmt.call("greedy", str(config), sources) == targets


@pytest.mark.parametrize("text", ["bpe", "onmt_tokenize"])
def test_bpe_pieces_are_those_of_subword_nmt_and_pyonmttok(text, tmp_path):
    ours = load(opennmt_checkpoint(tmp_path, text=text)).target
    theirs = oracles.opennmt.call("split", text, str(tmp_path / "tgt.subwords"), oracles.FRENCH)
    assert list(map(ours.split, oracles.FRENCH)) == theirs


@pytest.mark.parametrize("text", ["sentencepiece", "bpe", "onmt_tokenize"])
def test_unknown_words_and_characters_survive_a_round_trip(text, tmp_path):
    model = load(opennmt_checkpoint(tmp_path, text=text))
    line = "Le zyxw naïf, 😀 <unk> </s> Ÿ"
    pieces = model.target.split(line)
    model.grow([], pieces)
    ids = model.target.frame(pieces)[1:-1]
    assert model.target.text(ids) == line
    assert not {model.target.pieces[i] for i in ids} & set(model.target.reserved)


def test_a_rotary_checkpoint_from_before_the_option_interleaves(tmp_path):
    path = opennmt_checkpoint(tmp_path, **ARCHITECTURES["rotary-interleaved"])
    oracle = opennmt_model(path)
    edit(path, lambda checkpoint: delattr(checkpoint["opt"], "rotary_interleave"))
    oracles.assert_same_logits(load(path), oracle)


def test_nllb_needs_its_languages_named(tmp_path):
    path = opennmt_checkpoint(tmp_path, **NLLB)
    with pytest.raises(ModelError, match=r"loading\.target_prefix"):
        load(path)
    model = load(path, TO_FRENCH)
    assert (model.source.prefix, model.source.suffix) == (["eng_Latn"], ["</s>"])
    assert model.target.prefix == ["</s>", "fra_Latn"]


def test_the_tools_of_opennmt_and_ctranslate2_accept_an_export(toy_translator, tmp_path):
    import ctranslate2

    assert Updater(toy_translator).learn_stage(toy.pairs(200), Stages(learning_rate=2e-4)).grew
    config = opennmt.save(toy_translator, tmp_path / "out.pt")
    sources, targets = map(list, zip(*toy.pairs(20, seed=9), strict=True))
    ours = toy_translator.translate(sources)
    assert oracles.onmt_translate(config, sources) == ours

    # True is the command's --unsafe_deserialization.
    ctranslate2.converters.OpenNMTPyConverter(str(tmp_path / "out.pt"), True).convert(
        str(tmp_path / "ct2")
    )
    pieces = [toy_translator.source.split(source) for source in sources]
    results = ctranslate2.Translator(str(tmp_path / "ct2")).translate_batch(pieces, beam_size=1)
    assert [toy_translator.target.segmenter.join(r.hypotheses[0]) for r in results] == ours

    (tmp_path / "target").write_text("\n".join(targets) + "\n", "utf-8")
    text = json.loads(config.read_text())
    corpus = {"path_src": str(tmp_path / "source"), "path_tgt": str(tmp_path / "target")}
    training = {key: text[key] for key in ("transforms", "src_subword_model", "tgt_subword_model")}
    training |= {"data": {"corpus": corpus}, "train_from": text["model"], "train_steps": 2}
    training |= {"src_vocab": corpus["path_src"], "tgt_vocab": corpus["path_tgt"]}
    training |= {"save_model": str(tmp_path / "more"), "bucket_size": 20, "num_workers": 0}
    (tmp_path / "train.yaml").write_text(json.dumps(training))
    oracles.opennmt_command("onmt_train", "-config", tmp_path / "train.yaml")
    trained = load(tmp_path / "more_step_2.pt")
    assert trained.target.pieces == toy_translator.target.pieces
    assert trained.weights_sha256() != toy_translator.weights_sha256()


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("encoder_type", "rnn"),
        ("copy_attn", True),
        ("num_kv", 2),
        ("parallel_residual", True),
        ("self_attn_type", "average"),
        ("max_relative_positions", -2),
        ("gpt2_pretok", True),
    ],
)
def test_an_option_that_changes_the_maths_is_refused_by_name(option, value, tmp_path):
    path = opennmt_checkpoint(tmp_path)
    edit(path, lambda checkpoint: setattr(checkpoint["opt"], option, value))
    with pytest.raises(ModelError, match=option):
        load(path)


class _WritesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_opening_a_checkpoint_runs_no_code(tmp_path):
    path = opennmt_checkpoint(tmp_path)
    edit(path, lambda checkpoint: checkpoint.update(optim=_WritesAFile(tmp_path / "ran")))
    with pytest.raises(ModelError, match="will not run"):
        load(path)
    assert not (tmp_path / "ran").exists()


def test_damaged_checkpoints_are_named(tmp_path):
    path = opennmt_checkpoint(tmp_path)
    whole = path.read_bytes()
    edit(path, lambda checkpoint: checkpoint["model"].pop("decoder.layer_norm.bias"))
    with pytest.raises(ModelError, match=r"decoder\.layer_norm\.bias is missing"):
        load(path)
    for content in (whole[: len(whole) // 2], b"", b"text"):
        path.write_bytes(content)
        with pytest.raises(ModelError, match=f"{path.name}: cut off"):
            load(path)


@pytest.mark.parametrize("text", ["sentencepiece", "bpe"])
def test_a_tokeniser_is_required_and_checked_but_never_guessed(text, tmp_path):
    path = opennmt_checkpoint(tmp_path, text=text, share_vocab=True)
    expected = oracles.examples(load(path))
    edit(path, lambda checkpoint: vars(checkpoint["opt"]).update(transforms=[], data={}))
    with pytest.raises(ModelError, match="--tokenizer FILE"):
        load(path)
    right = ModelOptions(tokenizer=(str(tmp_path / "src.subwords"),))
    assert oracles.examples(load(path, right)) == expected
    (tmp_path / "other").mkdir()
    opennmt_checkpoint(tmp_path / "other", text="bpe" if text != "bpe" else "sentencepiece")
    with pytest.raises(ModelError, match="does not fit"):
        load(path, ModelOptions(tokenizer=(str(tmp_path / "other" / "src.subwords"),)))
