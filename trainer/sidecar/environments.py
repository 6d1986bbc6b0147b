"""A Python that OpenNMT's libraries run on, which uv sets up at its first use."""

import hashlib
import logging
import os
import subprocess
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
from uv import find_uv_bin

from trainer.errors import ModelError

logger = logging.getLogger(__name__)
PYTHON = "3.11"  # the last for which pyonmttok is built on Linux, macOS and Windows
TOKENIZER = ("pyonmttok>=1.38,<2",)
OPENNMT = (
    "OpenNMT-py==3.5.1",
    "safetensors>=0.8,<1",  # it uses these three without asking for them
    "sentencepiece>=0.2.3,<0.3",
    "subword-nmt>=0.3.8,<0.4",
)
TORCH = "torch>=2.16,<3"  # OpenNMT-py pins torch<2.3, which knows no current GPU


def python_with(requirements: tuple[str, ...]) -> Path:
    """Its path. Only the first call on a machine needs a package index."""
    name = hashlib.sha256(repr((PYTHON, TORCH, requirements)).encode()).hexdigest()[:12]
    folder = user_cache_path("keepup", ensure_exists=True) / name
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    ready = folder / "ready"

    def uv(*arguments: str | Path) -> None:
        # Not in the caller's folder, where a project's settings for uv would apply.
        done = subprocess.run(
            [find_uv_bin(), *arguments], cwd=folder.parent, capture_output=True, errors="replace"
        )
        if done.returncode:
            cause = " ".join(done.stderr.split())[-300:]
            raise ModelError(f"can't install {requirements[0]} on Python {PYTHON}: {cause}")

    with FileLock(folder.with_suffix(".lock")):  # the roles of a stream start together
        if not (ready.exists() and python.exists()):
            logger.info("Installing %s in %s", requirements[0], folder)
            uv("venv", "--quiet", "--clear", "--no-project", "--python", PYTHON, folder)
            (overrides := folder / "overrides.txt").write_text(TORCH)
            options = ("--quiet", "--compile-bytecode", "--overrides", overrides.as_uri())
            uv("pip", "install", *options, "--python", python, *requirements)
            ready.touch()
    return python
