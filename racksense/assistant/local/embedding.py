"""Sentences as unit vectors, from all-MiniLM-L6-v2 on ONNX Runtime."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

from racksense.errors import InputError, RacksenseError

MODEL = "Xenova/all-MiniLM-L6-v2"
# The thresholds in reader.py belong to these weights.
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"

Vectors = NDArray[np.float32]

_TOKENIZER, _WEIGHTS = "tokenizer.json", "onnx/model.onnx"
_MAX_TOKENS = 128
_DIMENSIONS = 384

log = logging.getLogger(__name__)


class Embedder:
    def __init__(self, folder: Path | None) -> None:
        tokenizer, weights = (
            _find(folder, name) if folder else fetch(name) for name in (_TOKENIZER, _WEIGHTS)
        )
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # It may share its process with the history's loader.
        try:
            plain = Tokenizer.from_file(str(tokenizer))
            plain.padding = plain.truncation = None
            self._tokenizer = plain.compile()
            self._session = onnxruntime.InferenceSession(str(weights), options, ["CPUExecutionProvider"])
        except Exception as error:  # Neither library has a base class of its own.
            raise InputError(f"can't load the embedding model in {tokenizer.parent}: {error}") from None

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Texts of one length go together, so none needs padding."""
        encoded = [self._tokenizer.encode(text).ids[:_MAX_TOKENS] for text in texts]
        vectors = np.zeros((len(texts), _DIMENSIONS), np.float32)
        for length in set(map(len, encoded)):
            places = [place for place, ids in enumerate(encoded) if len(ids) == length]
            ids = np.array([encoded[place] for place in places], np.int64)
            inputs = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
            vectors[places] = self._session.run(None, inputs)[0].mean(axis=1)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors

    def is_word(self, word: str) -> bool:
        """Whether it is common English, and so no slip of the finger."""
        return len(self._tokenizer.encode(word, add_special_tokens=False).ids) == 1


def _find(folder: Path, name: str) -> Path:
    for path in (folder / name, folder / Path(name).name):
        if path.is_file():
            return path
    raise InputError(f"assistant.embedding_folder: {folder} has no {name}; copy it from {MODEL}")


def fetch(name: str) -> Path:
    """The hub is asked only for what its cache lacks."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(MODEL, name, revision=REVISION), str):
        return Path(cached)
    log.info("downloading %s of %s, once", name, MODEL)
    try:
        return Path(hf_hub_download(MODEL, name, revision=REVISION))
    except Exception as error:  # Its own, its HTTP client's, or the disk's.
        raise RacksenseError(
            f"can't download {MODEL} ({type(error).__name__}). Without internet, put its {_TOKENIZER} and "
            f"{_WEIGHTS} in a folder, and name that in assistant.embedding_folder"
        ) from None
