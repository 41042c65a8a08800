"""The demo's three synthetic voices, and a sample voices file that stores the third as "Cori"."""

import soundfile
from needs import CHECKOUT

VOICES_SAMPLE = CHECKOUT / "test" / "speakers" / "samples" / "voices_version_1.json"
VOICE_PATHS = {name: CHECKOUT / "demo" / "voices" / f"{name}.flac" for name in ("ljspeech", "john", "cori")}


def read_phrase(name, index):
    """Return the `index`th 2 s of a voice, for `index` from 0 to 2, as float32 at 16 kHz."""
    return soundfile.read(VOICE_PATHS[name], 32000, index * 32000, dtype="float32")[0]
