"""What the tests ask of OpenNMT-py itself. It runs on Python 3.11, without keepup."""

from argparse import Namespace
from pathlib import Path

import pyonmttok
import torch
from onmt import opts
from onmt.bin.translate import _get_parser
from onmt.inference_engine import InferenceEnginePY
from onmt.inputters.inputter import dict_to_vocabs
from onmt.model_builder import build_base_model, load_test_model
from onmt.models.model_saver import ModelSaver
from onmt.utils.optimizers import Optimizer
from onmt.utils.parse import ArgumentParser
from subword_nmt.apply_bpe import BPE

AGGRESSIVE = {"mode": "aggressive", "joiner_annotate": True, "case_markup": True}
torch.serialization.add_safe_globals([Namespace])


class OpenNmt:
    def __init__(self):
        self.models = []

    def learn_bpe(self, text, codes, lines):
        options = AGGRESSIVE if text == "onmt_tokenize" else {"mode": "space"}
        learner = pyonmttok.BPELearner(tokenizer=pyonmttok.Tokenizer(**options), symbols=150)
        for line in lines:
            learner.ingest(line)
        learner.learn(codes)

    def split(self, text, codes, lines):
        """With the library that the transform `text` uses."""
        if text == "onmt_tokenize":
            return list(map(pyonmttok.Tokenizer(**AGGRESSIVE, bpe_model_path=codes), lines))
        with Path(codes).open(encoding="utf-8") as file:
            bpe = BPE(file)
        return [bpe.segment(line).split() for line in lines]

    def save_random_model(self, folder, text, vocab, options):
        parser = ArgumentParser()
        opts.train_opts(parser)
        opt = parser.parse_args(["-data", "{}", "-src_vocab", "unused"])
        vars(opt).update(
            encoder_type="transformer", decoder_type="transformer", enc_layers=2, dec_layers=2,
            hidden_size=32, word_vec_size=32, heads=4, transformer_ff=64, optim="adam",
            transforms=[text], _all_transform={text}, data={"corpus": {"transforms": [text]}},
        )  # fmt: skip
        vars(opt).update(options)
        ArgumentParser.update_model_opts(opt)
        for side in ("src", "tgt"):
            setattr(opt, f"{side}_subword_model", f"{folder}/{side}.subwords")
            setattr(opt, f"{side}_subword_type", "bpe")
            setattr(opt, f"{side}_onmttok_kwargs", AGGRESSIVE)
        start = opt.decoder_start_token
        vocabs = dict_to_vocabs(vocab | {"data_task": "seq2seq", "decoder_start_token": start})
        model = build_base_model(opt, vocabs)
        torch.manual_seed(0)
        for name, weight in model.named_parameters():  # norms too, or a mix-up would go unseen
            torch.nn.init.normal_(weight, float(weight.ndim == 1 and name.endswith("weight")), 0.2)
        optimizer = Optimizer.from_opt(model, opt)
        saver = ModelSaver(
            f"{folder}/model", model, opt, vocabs, optimizer, save_format=opt.save_format
        )
        saver.save(1)
        for file in Path(folder).glob("*_1.safetensors"):  # its loader finds only numbered shards
            file.rename(file.with_name("model_step_1.00.safetensors"))

    def load(self, checkpoint):
        opt = Namespace(world_size=1, gpu=-1, gpu_ranks=[], precision="fp32")
        self.models.append(load_test_model(opt, model_path=checkpoint)[1])
        return len(self.models) - 1

    @torch.no_grad()
    def logits(self, number, source, inputs):
        model = self.models[number]
        source, target = (torch.tensor(ids)[None, :, None] for ids in (source, [*inputs, 0]))
        states = model(source, target, torch.tensor([source.shape[1]]))[0]
        return model.generator(states)[0].tolist()

    def greedy(self, config, sources):
        """Text, by OpenNMT-py's own transforms and search."""
        options = ["-config", config, "-src", "unused", "-beam_size", "1", "-max_length", "20"]
        opt = _get_parser().parse_args([*options, "-output", f"{config}.out"])
        ArgumentParser._get_all_transform_translate(opt)
        ArgumentParser._validate_transforms_opts(opt)
        ArgumentParser.validate_translate_opts_dynamic(opt)
        return [best[0] for best in InferenceEnginePY(opt).infer_list(sources)[1]]
