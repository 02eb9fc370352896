"""The cases that take sound, which is made of the speech in Debian's pocketsphinx-testdata."""

import shutil
import sys
import wave
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime as ort
import transformers

from bench.cases import Array, Case, Feed
from bench.zoo.sources import Named, export, packaged

SPEECH = Path("/usr/share/pocketsphinx/test/data")
RATE = 16000
PARTS = range(2)  # Calibration, then evaluation.

# Silero reads a frame at a time, after the end of the frame before.
FRAME = 512
CONTEXT = 64
STATE = 128


def utterances(part: int) -> list[Array]:
    """No utterance is in both parts."""
    paths = sorted(SPEECH.glob("*/*.wav"))
    if not paths:
        sys.exit(f"{SPEECH} has no speech: install Debian's pocketsphinx-testdata")
    sounds = []
    for path in paths[part :: len(PARTS)]:
        with wave.open(str(path)) as file:
            sounds.append(np.frombuffer(file.readframes(file.getnframes()), "<i2") / 2**15)
    return sounds


def recordings(part: int, count: int, seconds: int) -> Iterator[Array]:
    """Each has utterances of random loudness with pauses between them, over white noise of a random level."""
    random = np.random.default_rng(part)
    speech = utterances(part)
    for _ in range(count):
        sound = random.normal(0, 10 ** random.uniform(-4, -2), seconds * RATE)
        start = 0
        while (start := start + int(random.integers(RATE // 4, 2 * RATE))) < len(sound):
            utterance = speech[random.integers(len(speech))][: len(sound) - start]
            sound[start : start + len(utterance)] += random.uniform(0.2, 1) * utterance
            start += len(utterance)
        yield sound.astype(np.float32)


def whisper(case: Case) -> None:
    """The encoder. It always sees 30 seconds, so shorter sounds are padded with silence, as they are here."""
    repo = "openai/whisper-tiny"
    extract = transformers.AutoFeatureExtractor.from_pretrained(repo)

    def features(part: int) -> Feed:
        sounds = [sound for seconds in (5, 12, 20, 30) for sound in recordings(part, 8, seconds)]
        spectra = extract(sounds, sampling_rate=RATE, return_tensors="np")["input_features"]
        return {"input_features": np.random.default_rng(0).permutation(np.ascontiguousarray(spectra, np.float32))}

    calibration, evaluation = map(features, PARTS)
    encoder = transformers.WhisperModel.from_pretrained(repo).encoder
    export(case, Named(encoder, ["input_features"]), calibration, ["last_hidden_state"])
    case.save("none", calibration, evaluation)


def frames(sound: Array) -> Array:
    return np.lib.stride_tricks.sliding_window_view(np.pad(sound, (CONTEXT, 0)), CONTEXT + FRAME)[::FRAME]


def save_with_state(case: Case, file: str, frames_in_a_feed: int, state: Feed, constants: Feed) -> None:
    """Runs the source over recordings, to give each feed the state that the one before left.

    `state` is what a recording starts from, in the order of the outputs that follow the first.
    """
    shutil.copyfile(packaged("silero-vad", f"silero_vad/data/{file}"), case.model)
    session = ort.InferenceSession(case.model, providers=["CPUExecutionProvider"])

    def feeds(sound: Array) -> Iterator[Feed]:
        carried, rows = state, frames(sound)
        for start in range(0, len(rows), frames_in_a_feed):
            feed = {"input": rows[start : start + frames_in_a_feed].copy()} | carried | constants
            yield feed
            carried = dict(zip(state, session.run(None, feed)[1:], strict=True))

    count = 4 if frames_in_a_feed == 1 else 16
    calibration, evaluation = (
        [feed for sound in recordings(part, count, 8) for feed in feeds(sound)] for part in PARTS
    )
    case.save_feeds("none", calibration, evaluation)


def silero(case: Case, file: str) -> None:
    """A detector of speech that takes one frame in a run."""
    save_with_state(case, file, 1, {"state": np.zeros((2, 1, STATE), np.float32)}, {"sr": np.array(RATE, np.int64)})


def silero_sequence(case: Case) -> None:
    """The same detector, which takes any number of frames in a run. A recording's last feed is short."""
    zeros = np.zeros((1, 1, STATE), np.float32)
    save_with_state(case, "silero_vad_16k_sequence.onnx", 64, {"h": zeros, "c": zeros}, {})
