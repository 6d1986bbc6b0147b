import io
import string

import pytest
import sentencepiece

from trainer.text.reader import Reader
from trainer.text.segmenters import Tokenizer
from trainer.text.vocabulary import Vocabulary

# Much as t5-small's: no braces, no backslash, and only some accented letters.
ALPHABET = string.ascii_letters + string.digits + "!\"#$%&'()*+,-./:;=>?@[]_|«»’éèêàâçîôùûÉ€"
WORDS = "the door is open Canada NATO la porte est ouverte of and wash your hands"


@pytest.fixture(scope="session")
def tokenizer():
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([" ".join(ALPHABET), WORDS]), model_writer=model, model_type="char",
        character_coverage=1, user_defined_symbols=[f"▁{word}" for word in WORDS.split()],
        minloglevel=2,
    )  # fmt: skip
    return Tokenizer("sentencepiece", model.getvalue())


@pytest.fixture(scope="session")
def reader(tokenizer):
    pieces = ["<unk>", "▁", *ALPHABET, *(f"▁{word}" for word in WORDS.split())]
    vocabulary = Vocabulary(tokenizer, pieces, ["<unk>"])
    return Reader(("en", "fr"), vocabulary, vocabulary)
