"""Tiny random models, made and run by OpenNMT-py and Transformers themselves."""

import io
import json
import os
import subprocess
import tempfile
from pathlib import Path

import sentencepiece
import torch

from keepup.cli.demo import SITTINGS
from trainer.sidecar.calls import Sidecar
from trainer.sidecar.environments import OPENNMT, python_with

_ROWS = [line.split("\t") for line in SITTINGS.read_text("utf-8").splitlines()[2:]]
ENGLISH, FRENCH = [row[1] for row in _ROWS], [row[2] for row in _ROWS]
SOURCES, TARGETS = ENGLISH[:8], FRENCH[:8]
SPECIALS = ["<unk>", "<blank>", "<s>", "</s>"]
opennmt = Sidecar(OPENNMT, Path(__file__).with_name("as_opennmt.py"), "OpenNmt")


def train_sentencepiece(path, texts, size=200, **options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts), model_writer=model, vocab_size=size, minloglevel=2,
        character_coverage=1.0, hard_vocab_limit=False, num_threads=1, **options,
    )  # fmt: skip
    path.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return [(processor.id_to_piece(i), processor.get_score(i)) for i in range(len(processor))]


def randomise(model):
    """Norms and biases too, or a mix-up among them would go unseen."""
    torch.manual_seed(0)
    for name, weight in model.named_parameters():
        if "embed_positions" not in name:
            is_gain = weight.ndim == 1 and name.endswith("weight")
            torch.nn.init.normal_(weight, float(is_gain), 0.2)
    return model.eval()


def opennmt_checkpoint(folder, text="sentencepiece", specials=SPECIALS, texts=None, **options):
    """Saved by OpenNMT-py's own saver. `text` is sentencepiece, bpe or onmt_tokenize."""
    texts, vocab = texts or {"src": ENGLISH, "tgt": FRENCH}, {}
    for side in ("src", "tgt"):
        lines = texts["src"] + texts["tgt"] if options.get("share_vocab") else texts[side]
        file = folder / f"{side}.subwords"
        if text == "sentencepiece":
            pieces = [piece for piece, _ in train_sentencepiece(file, lines, model_type="bpe")[3:]]
        else:
            opennmt.call("learn_bpe", text, str(file), lines)
            pieces = [p for line in opennmt.call("split", text, str(file), lines) for p in line]
        vocab[side] = specials + list(dict.fromkeys(pieces))
    opennmt.call("save_random_model", str(folder), text, vocab, options)
    return folder / "model_step_1.pt"


def opennmt_model(checkpoint):
    """As onmt_translate loads it now: a function from ids to logits."""
    model = opennmt.call("load", str(checkpoint))
    return lambda source, inputs: torch.tensor(opennmt.call("logits", model, source, inputs))


def opennmt_command(name, *arguments):
    command = [python_with(OPENNMT).with_name(name), *arguments]
    env = os.environ | {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
    with tempfile.TemporaryDirectory() as scratch:  # it leaves files where it runs
        done = subprocess.run(
            command, env=env, cwd=scratch, capture_output=True, text=True, timeout=300
        )
    assert done.returncode == 0, done.stderr[-3000:]


def onmt_translate(config, sources, *options):
    """`config` is the file that our export writes."""
    source, output = config.with_name("source"), config.with_name("output")
    source.write_text("".join(f"{line}\n" for line in sources), "utf-8")
    files = ("-config", config, "-src", source, "-output", output)
    opennmt_command("onmt_translate", *files, "-beam_size", "1", *options)
    return output.read_text("utf-8").splitlines()


def t5_folder(folder, **options):
    import transformers

    ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    pieces = train_sentencepiece(folder / "unsaved", ENGLISH + FRENCH, **ids)
    tokenizer = transformers.T5Tokenizer(vocab=pieces, extra_ids=2)
    tokenizer.save_pretrained(folder)
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 2, "num_heads": 4}
    config = transformers.T5Config(
        vocab_size=len(tokenizer) + 3, decoder_start_token_id=0, **sizes | options
    )
    randomise(transformers.T5ForConditionalGeneration(config)).save_pretrained(folder)
    return folder


def marian_folder(folder, **options):
    import transformers

    separate = options.get("share_encoder_decoder_embeddings") is False
    sides = [
        [piece for piece, _ in train_sentencepiece(folder / name, lines)[3:]]
        for name, lines in (("source.spm", ENGLISH), ("target.spm", FRENCH))
    ]
    for name, pieces in zip(("vocab.json", "target_vocab.json"), sides, strict=True):
        pieces = dict.fromkeys(["</s>", "<unk>", *(pieces if separate else sides[0] + sides[1])])
        ids = {piece: index for index, piece in enumerate([*pieces, "<pad>"])}
        (folder / name).write_text(json.dumps(ids))
    files = [str(folder / name) for name in ("source.spm", "target.spm", "vocab.json")]
    transformers.MarianTokenizer(
        *files, target_vocab_file=str(folder / "target_vocab.json") if separate else None,
        separate_vocabs=separate, source_lang="en", target_lang="fr",
    ).save_pretrained(folder)  # fmt: skip
    config = transformers.MarianConfig(
        vocab_size=len(ids), decoder_vocab_size=len(ids), d_model=32, scale_embedding=True,
        encoder_layers=2, decoder_layers=1, encoder_attention_heads=4, decoder_attention_heads=4,
        encoder_ffn_dim=64, decoder_ffn_dim=64, activation_function="swish", eos_token_id=0,
        pad_token_id=len(ids) - 1, decoder_start_token_id=len(ids) - 1, forced_eos_token_id=None,
        max_position_embeddings=512, **options,
    )  # fmt: skip
    model = randomise(transformers.MarianMTModel(config))
    model.final_logits_bias.normal_(0, 0.2)
    model.save_pretrained(folder)
    return folder


def m2m100_folder(folder, nllb):
    import sentencepiece
    import transformers
    from transformers.tokenization_utils_base import generate_merges

    file = folder / "unsaved"
    ids = {"bos_id": 0, "pad_id": 1, "eos_id": 2, "unk_id": 3}
    scored = train_sentencepiece(file, ENGLISH + FRENCH, model_type="bpe", **ids)
    pieces = {piece: index for index, (piece, _) in enumerate(scored)}
    assert sentencepiece.SentencePieceProcessor(str(file)).id_to_piece(3) == "<unk>"
    if nllb:
        merges = generate_merges(pieces, {piece: -index for piece, index in pieces.items()})
        tokenizer = transformers.NllbTokenizer(pieces, merges, tgt_lang="fra_Latn")
    else:
        (folder / "vocab.json").write_text(json.dumps(pieces))
        tokenizer = transformers.M2M100Tokenizer(folder / "vocab.json", str(file), "en", "fr")
    tokenizer.save_pretrained(folder)
    config = transformers.M2M100Config(
        vocab_size=len(pieces) + 210, d_model=32, encoder_layers=2, decoder_layers=1,
        encoder_attention_heads=4, decoder_attention_heads=4, encoder_ffn_dim=64,
        decoder_ffn_dim=64,
    )  # fmt: skip
    randomise(transformers.M2M100ForConditionalGeneration(config)).save_pretrained(folder)
    return folder


def transformers_model(folder):
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    model = AutoModelForSeq2SeqLM.from_pretrained(folder).eval()
    return model, AutoTokenizer.from_pretrained(folder)


@torch.no_grad()
def transformers_logits(model, source, inputs):
    return model(torch.tensor([source]), decoder_input_ids=torch.tensor([inputs])).logits[0]


def transformers_search(oracle, source, model, beam=1):
    """With our ban on pieces that stand for no text, and our limit on length."""
    target = model.target
    end = target.ids["</s>"]
    banned = [target.ids[piece] for piece in target.reserved if piece != "</s>"]
    output = oracle.generate(
        torch.tensor([source]), decoder_input_ids=torch.tensor([target.ids_of(target.prefix)]),
        num_beams=beam, suppress_tokens=banned, do_sample=False,
        max_new_tokens=3 * len(source) + 20, early_stopping=beam > 1, renormalize_logits=True,
    )  # fmt: skip
    return [token for token in output[0, len(target.prefix) :].tolist() if token != end]


def examples(model):
    """Each as the ids of its source, and of the decoder's inputs."""
    source, target = model.source, model.target
    return [
        (source.frame(source.split(s)), target.frame(target.split(t))[:-1])
        for s, t in zip(SOURCES, TARGETS, strict=True)
    ]


@torch.no_grad()
def assert_same_logits(model, theirs, share=0.0):
    """Ours as one padded batch; theirs, a function of ids, a sentence at a time."""
    sources, inputs = zip(*examples(model), strict=True)
    ours = model.network.logits(model.network(sources, inputs))
    expected = torch.cat([theirs(*example) for example in zip(sources, inputs, strict=True)])
    torch.testing.assert_close(ours, expected[:, : ours.shape[1]], atol=1e-4, rtol=share)
