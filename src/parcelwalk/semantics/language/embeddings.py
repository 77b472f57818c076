"""Compute sentence embeddings with a local ONNX model. This module never downloads."""

import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import platformdirs
from numpy.typing import NDArray

from parcelwalk.core.parallel import get_cpu_count
from parcelwalk.core.progress import track_progress
from parcelwalk.errors import InputError, MissingResourceError

ENVIRONMENT_VARIABLE = "PARCELWALK_MODEL"
DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
CACHE_DIRECTORY = platformdirs.user_cache_path("parcelwalk") / "models" / DEFAULT_MODEL.partition("/")[2]
TOKENIZER_FILE = "tokenizer.json"
ONNX_FILES = ("model_quantized.onnx", "onnx/model_quantized.onnx", "model.onnx", "onnx/model.onnx")
MAX_TOKENS = 64
"""Covers a label and the start of its definition. More tokens cost time and do not improve accuracy."""
ENGLISH_TOKENIZER_SHA256 = "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0"
"""The SHA-256 of the default model's tokenizer, which identifies that model in any directory."""
NON_LATIN_LETTERS = re.compile(r"[^\W\0-\u036f\u1e00-\u1fff]+")

type Vectors = NDArray[np.float32]


class Encoder:
    """Encodes texts as unit vectors in a thread pool, and caches the results."""

    def __init__(self, directory: Path, onnx_path: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before the import, which creates a device id and a first event
        import onnxruntime
        import tokenizers

        self.name = directory.name
        self.is_english_only = (
            hashlib.sha256((directory / TOKENIZER_FILE).read_bytes()).hexdigest() == ENGLISH_TOKENIZER_SHA256
        )
        self._pool = ThreadPoolExecutor(min(get_cpu_count(), 8))
        self._futures_by_text: dict[str, tuple[Future[Vectors], int]] = {}
        self._truncation = tokenizers.Truncation(max_length=MAX_TOKENS)
        onnxruntime.disable_telemetry_events()
        session_options = onnxruntime.SessionOptions()
        session_options.intra_op_num_threads = 1
        session_options.log_severity_level = 4
        pooling_config_path = directory / "1_Pooling" / "config.json"
        try:
            self._uses_cls_pooling = pooling_config_path.is_file() and json.loads(pooling_config_path.read_bytes()).get(
                "pooling_mode_cls_token"
            )
            self._session = onnxruntime.InferenceSession(
                str(onnx_path), session_options, providers=["CPUExecutionProvider"]
            )
            self._input_names = [model_input.name for model_input in self._session.get_inputs()]
            self._tokenizer = tokenizers.Tokenizer.from_file(str(directory / TOKENIZER_FILE)).compile()
            self._zero_vector = np.zeros_like(self._embed_batch([self._tokenize_text("land")])[0])
        except Exception as error:  # neither library defines a base exception class
            raise InputError(
                f"{directory}: the model cannot be loaded ({str(error)[:200]}). "
                "Fetch it again with `parcelwalk download model`, or pass another directory as --model."
            ) from error

    def _tokenize_text(self, text: str) -> list[int]:
        """Return the token ids of `text`, or [] if it has no word that the model supports.

        Non-Latin letters are removed for the English model, which gives all Korean texts nearly the same vector.
        """
        if self.is_english_only and not text.isascii():
            text, replacement_count = NON_LATIN_LETTERS.subn(" ", text)
            if replacement_count and not re.search(r"[^\W\d_]{2}", text):
                return []
        return list(self._tokenizer.encode(text, padding=None, truncation=self._truncation).ids)

    def _embed_batch(self, batch: Sequence[list[int]]) -> Vectors:
        """Return unit vectors of shape (len(batch), dimension) for token id lists of equal length."""
        token_ids = np.array(batch, np.int64)
        inputs = {
            "input_ids": token_ids,
            "attention_mask": np.ones_like(token_ids),
            "token_type_ids": np.zeros_like(token_ids),
        }
        output = self._session.run(None, {name: inputs[name] for name in self._input_names})[0]
        pooled = output if output.ndim == 2 else output[:, 0] if self._uses_cls_pooling else output.mean(axis=1)
        vectors: Vectors = (pooled / np.sqrt((pooled * pooled).sum(axis=1, keepdims=True))).astype(np.float32)
        return vectors

    def submit_texts(self, texts: Iterable[str], *, batch_size: int = 1) -> None:
        """Start encoding `texts` in the background, for a later call of `encode`.

        Short texts are several times faster with `batch_size` > 1. However, a quantised model scales its activations
        per batch, so a vector then depends slightly on the other texts in its batch.
        """
        by_length: dict[int, dict[str, list[int]]] = defaultdict(dict)
        for text in texts:
            if text not in self._futures_by_text and (token_ids := self._tokenize_text(text)):
                by_length[len(token_ids)][text] = token_ids
        for group in by_length.values():
            sorted_texts = sorted(group)
            for batch in (
                sorted_texts[start : start + batch_size] for start in range(0, len(sorted_texts), batch_size)
            ):
                future = self._pool.submit(self._embed_batch, [group[text] for text in batch])
                self._futures_by_text.update((text, (future, row)) for row, text in enumerate(batch))

    def clear_cache(self) -> None:
        """Clear the cache and cancel queued batches, so that they delay neither other work nor process exit."""
        while self._futures_by_text:
            self._futures_by_text.popitem()[1][0].cancel()

    def encode(self, texts: Sequence[str]) -> Vectors:
        """Return an array of shape (len(texts), dimension). Each row is a unit vector, or zero for unsupported text."""
        self.submit_texts(texts)
        entries = track_progress(map(self._futures_by_text.get, texts), "Embedding texts", len(texts))
        rows = [entry[0].result()[entry[1]] if entry else self._zero_vector for entry in entries]
        return np.array(rows, np.float32).reshape(len(texts), len(self._zero_vector))


def find_onnx_file(directory: Path) -> Path | None:
    """Return the ONNX file in `directory`, or None if it or the tokenizer file is missing."""
    onnx_paths = (directory / name for name in ONNX_FILES if (directory / name).is_file())
    return next(onnx_paths, None) if (directory / TOKENIZER_FILE).is_file() else None


def get_configured_directory(directory: str | Path | None) -> str | Path | None:
    """Return `directory` if it is set, otherwise $PARCELWALK_MODEL, otherwise None."""
    return directory or os.environ.get(ENVIRONMENT_VARIABLE)


def load_encoder(directory: str | Path | None = None, *, opt_out_hint: str = "") -> Encoder:
    """Return an encoder for the model in `directory`, or in $PARCELWALK_MODEL, or from `parcelwalk download`.

    Raise `MissingResourceError` if there is none. `opt_out_hint` ends that message, and says how to run the caller's
    command without a model.
    """
    directory = get_configured_directory(directory)
    model_directory = Path(directory or CACHE_DIRECTORY).resolve()
    if onnx_path := find_onnx_file(model_directory):
        return Encoder(model_directory, onnx_path)
    cause = (
        f"{directory} lacks {TOKENIZER_FILE} or model.onnx." if directory else "The sentence model is not installed."
    )
    raise MissingResourceError(
        f"{cause} Run `parcelwalk download model` to fetch {DEFAULT_MODEL} (24 MB) from Hugging Face, "
        f"or set --model or {ENVIRONMENT_VARIABLE} to the directory of an ONNX sentence model. {opt_out_hint}".strip()
    )
