"""T5 and Marian in and out, with Transformers as the oracle."""

import json
from functools import partial

import pytest
import safetensors.torch
import torch

from tests.support import oracles
from tests.support.oracles import SOURCES, transformers_logits, transformers_model
from trainer import forced, formats
from trainer.errors import ModelError
from trainer.formats import huggingface, opennmt
from trainer.learning.updates import Updater
from trainer.settings import Decoding, Stages

PAIR = ("en", "fr")
T5_SMALL = "google-t5/t5-small"
MODELS = {
    "t5": oracles.t5_folder,
    "t5-gated": partial(
        oracles.t5_folder, feed_forward_proj="gated-gelu", tie_word_embeddings=False, d_kv=6
    ),
    "marian": oracles.marian_folder,
    "marian-separate": partial(oracles.marian_folder, share_encoder_decoder_embeddings=False),
}


@pytest.mark.parametrize("name", MODELS)
def test_ids_logits_and_output_agree_on_the_way_in_and_out(name, tmp_path):
    model = formats.load(str(MODELS[name](tmp_path)), PAIR)
    oracle, tokenizer = transformers_model(tmp_path)
    sources = [source for source, _ in oracles.examples(model)]
    assert sources == tokenizer(SOURCES).input_ids
    oracles.assert_same_logits(model, partial(transformers_logits, oracle))
    for beam in (1, 3):
        theirs = [oracles.transformers_search(oracle, s, model, beam) for s in sources[:3]]
        assert model.search(sources[:3], Decoding(beam=beam)) == theirs

    Updater(model).learn_stage([("Ÿ naïve", "Œ naïf 😀")], Stages())
    huggingface.save(model, tmp_path / "out")
    oracle, tokenizer = transformers_model(tmp_path / "out")
    oracles.assert_same_logits(model, partial(transformers_logits, oracle))
    ids = model.target.frame(model.target.split("Œ naïf 😀"))[1:]
    assert tokenizer(text_target="Œ naïf 😀").input_ids == ids
    assert tokenizer.decode(ids, skip_special_tokens=True) == "Œ naïf 😀"
    again = formats.load(str(tmp_path / "out"), PAIR)
    assert again.weights_sha256() == model.weights_sha256()
    assert again.target.pieces == model.target.pieces


@pytest.mark.parametrize("nllb", [False, True])
def test_m2m100_and_nllb_agree_with_transformers_and_export_to_opennmt(nllb, tmp_path):
    model = formats.load(str(oracles.m2m100_folder(tmp_path, nllb)), PAIR)
    oracle, tokenizer = transformers_model(tmp_path)
    sources = [source for source, _ in oracles.examples(model)]
    assert sources == tokenizer(SOURCES).input_ids
    assert model.target.prefix == ["</s>", "fra_Latn" if nllb else "__fr__"]
    ids = model.target.frame(model.target.split(oracles.FRENCH[0]))[1:]
    assert tokenizer(text_target=oracles.FRENCH[0]).input_ids == ids
    oracles.assert_same_logits(model, partial(transformers_logits, oracle))
    theirs = [oracles.transformers_search(oracle, source, model) for source in sources[:3]]
    assert model.search(sources[:3]) == theirs
    opennmt.save(model, tmp_path / "out.pt")
    exported = oracles.opennmt_model(tmp_path / "out.pt")
    oracles.assert_same_logits(model, exported)
    with pytest.raises(ModelError, match=r"set loading\.target_prefix"):
        formats.load(str(tmp_path), ("en", "iu"))


def test_marian_opens_from_a_bin_file_and_refuses_what_it_cannot_do(tmp_path):
    model = formats.load(str(oracles.marian_folder(tmp_path)), PAIR)
    file = tmp_path / "model.safetensors"
    torch.save(safetensors.torch.load_file(file), tmp_path / "pytorch_model.bin")
    file.write_bytes(file.read_bytes()[:5000])
    with pytest.raises(ModelError, match=r"model\.safetensors is cut off"):
        formats.load(str(tmp_path), PAIR)
    file.unlink()
    assert formats.load(str(tmp_path), PAIR).weights_sha256() == model.weights_sha256()
    with pytest.raises(ModelError, match="translates en-fr, not fr-en"):
        formats.load(str(tmp_path), ("fr", "en"))
    with pytest.raises(ModelError, match="--huggingface"):
        opennmt.save(model, tmp_path / "out.pt")


def test_marian_is_held_to_its_languages_however_it_names_them(tmp_path):
    folder = oracles.marian_folder(tmp_path)

    def load(own, pair):
        names = dict(zip(("source_lang", "target_lang"), own.split(), strict=True))
        (folder / "tokenizer_config.json").write_text(json.dumps(names))
        return formats.load(str(folder), tuple(pair.split()))

    for own, pair in [("eng fra", "fr en"), ("eng deu", "en fr"), ("en swc", "en fr")]:
        with pytest.raises(ModelError, match=f"translates {own.replace(' ', '-')}, not"):
            load(own, pair)
    for own in ("eng fra", "eng roa", "en ROMANCE", "mul fr", "eng fra+ita"):
        assert load(own, "en fr").source.prefix == []
    assert load("cmn no", "zh nb").origin.pair == ("zh", "nb")

    pieces = list(json.loads((folder / "vocab.json").read_text()))
    pieces[5:9] = ">>fra<<", ">>frp<<", ">>srp_Latn<<", ">>srp_Cyrl<<"
    (folder / "vocab.json").write_text(json.dumps({p: index for index, p in enumerate(pieces)}))
    assert load("eng mul", "en fr").source.prefix == [">>fra<<"]
    with pytest.raises(ModelError, match=r"set loading\.source_prefix"):
        load("eng mul", "en sr")


def test_t5_small_agrees_with_transformers_and_with_opennmt(tmp_path):
    model = formats.load(T5_SMALL, PAIR).place("cpu", "fp32")
    oracle, tokenizer = transformers_model(T5_SMALL)
    lines = oracles.ENGLISH + oracles.FRENCH[:20]
    lines = [line for line in lines if not model.source.missing(model.source.split(line))]
    asked = tokenizer([f"translate English to French: {line}" for line in lines]).input_ids
    assert [model.source.frame(model.split_source(line)) for line in lines] == asked
    # Its logits reach 95, where fp32 sums in another order differ by a millionth of their size.
    oracles.assert_same_logits(model, partial(transformers_logits, oracle), share=1e-6)
    for beam in (4, 1):
        theirs = [oracles.transformers_search(oracle, ids, model, beam) for ids in asked[:4]]
        ours = model.translate(lines[:4], Decoding(beam=beam))
        assert ours == tokenizer.batch_decode(theirs, clean_up_tokenization_spaces=False)

    config = opennmt.save(model, tmp_path / "t5.pt")
    assert oracles.onmt_translate(config, lines[:4]) == ours
    assert formats.load(str(tmp_path / "t5.pt"), PAIR).translate(lines[:4]) == ours


def test_t5_small_learns_characters_that_it_lacks():
    model = formats.load(T5_SMALL, PAIR).place("cpu", "fp32")
    pairs = [("In my opinion, it is naive.", "À mon avis, c'est naïf\u00a0: un vœu.")]
    known = len(model.target.pieces)
    assert model.grow([], model.target.split(pairs[0][1]))
    states = model.network(*zip(*oracles.examples(model), strict=True))
    assert model.network.logits(states).argmax(1).max() < known  # growth alone upsets nothing
    Updater(model).learn_stage(pairs, Stages(learning_rate=1e-3, epochs=15))
    assert model.translate([pairs[0][0]]) == [pairs[0][1]]


def test_quantised_weights_change_no_output_and_follow_an_update():
    exact = formats.load(T5_SMALL, PAIR).place("cpu", "fp32")
    quick, lines = exact.copy().place("cpu"), oracles.ENGLISH[:10]

    def predictions(model):
        with model.inference() as network:
            states = network(*zip(*oracles.examples(model), strict=True))
            return network.logits(states).log_softmax(1)

    truth, estimate = predictions(exact), predictions(quick)
    assert (truth.exp() * (truth - estimate)).sum(1).mean() < 5e-4  # nats
    pairs = list(zip(SOURCES, oracles.TARGETS, strict=True))
    for true, rough in zip(forced.read(exact, pairs), forced.read(quick, pairs, True), strict=True):
        assert torch.cosine_similarity(true.view.keys, rough.view.keys).min() > 0.99
        assert abs(true.losses.mean() - rough.losses.mean()) < 0.05
    alone = [quick.translate([line])[0] for line in lines]
    assert alone == quick.translate(lines) == exact.translate(lines)
    Updater(quick).learn_stage([(lines[0], "Non.")], Stages(learning_rate=5e-3, epochs=4))
    assert quick.translate(lines[:1]) == ["Non."]


def test_t5_small_refuses_a_pair_that_it_was_not_trained_on():
    with pytest.raises(ModelError, match="en-de, en-fr, en-ro, not fr-en"):
        formats.load(T5_SMALL, ("fr", "en"))
