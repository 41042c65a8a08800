"""Generate the kinds of non-speech audio that permissively licensed corpora lack: music, machines and laughter.

    python -m training.synthesize --speech DIRECTORY --soundfont FluidR3_GM.sf2 --out DIRECTORY

Music needs the `fluidsynth` program.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from scipy import fft, signal
from scipy.ndimage import uniform_filter1d

from doa_ros.core.stream.block import RATE
from training.audio_files import list_audio_files, read_mono

CLIP_S = 5
VOICE_PROGRAMS = (52, 53, 54, 85)  # General MIDI's sung vowels, which are neither speech nor clearly something else


def generate_machine(rng: np.random.Generator) -> np.ndarray:
    """Return (n_samples,) beeps, a siren, a motor, hiss or knocks: notes of a random timbre, pitch and envelope."""
    note_length = int(RATE * np.exp(rng.uniform(np.log(0.07), np.log(CLIP_S))))
    note_index, note_offset = np.divmod(np.arange(CLIP_S * RATE), note_length)
    time_s, note_time_s = np.arange(CLIP_S * RATE) / RATE, note_offset / RATE
    octaves = rng.integers(-7, 8, note_index[-1] + 1)[note_index] / 12 * rng.integers(2)
    octaves += rng.choice([0, 0.02, 0.4]) * np.sin(2 * np.pi * np.exp(rng.uniform(-1.5, 2)) * time_s)
    octaves -= rng.choice([0, 0, 1, -0.5]) * np.exp(-note_time_s / rng.uniform(0.05, 0.8))
    pitch_hz = np.exp(rng.uniform(np.log(50), np.log(2000))) * 2**octaves
    harmonics = np.arange(1, max(min(7800 / pitch_hz.max(), rng.choice([3, 12, 80])), 2))
    wavetable = fft.irfft(np.r_[0, rng.lognormal(0, 0.8, len(harmonics)) * harmonics ** -rng.uniform(0, 2)], 4096)
    tone = np.interp(np.cumsum(pitch_hz) * 4096 / RATE, np.arange(4096), wavetable / wavetable.std(), period=4096)
    envelope = np.exp(-note_time_s * rng.choice([0, 0, 3, 10, 50])) * (
        note_offset < note_length * rng.uniform(0.4, 1.5)
    )
    pole = np.exp(-1 / (RATE * rng.choice([0.0005, 0.005, 0.04])))
    noise = rng.choice([0, 0.03, 0.3, 30]) * rng.standard_normal(len(tone))
    return (tone + noise) * signal.lfilter([1 - pole], [1, -pole], envelope)


def generate_laugh(speech: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return (n_samples,) breathy bursts of the loudest vowel in `speech`, falling in pitch."""
    start = max(int(uniform_filter1d(speech**2, 1600).argmax()) - 1000, 0)
    vowel, period = speech[start : start + 2560], rng.uniform(0.15, 0.28) * RATE
    speed, breathiness, bursts = rng.uniform(0.8, 1.5), rng.uniform(0.2, 1), []
    for burst_index in range(rng.integers(4, 10)):
        phase = np.arange(int(period * rng.uniform(0.9, 1.1))) / period
        positions = np.arange(len(phase)) * speed * rng.uniform(0.96, 1.04) * 0.98**burst_index
        voiced = np.interp(positions, np.arange(len(vowel)), vowel, period=len(vowel))
        envelope = np.sqrt(np.abs(uniform_filter1d(np.abs(fft.rfft(voiced)) ** 2, len(voiced) // 50)))
        envelope *= np.minimum(fft.rfftfreq(len(voiced), 1 / RATE) / 900, 1) ** 2
        breath = fft.irfft(envelope * np.exp(2j * np.pi * rng.random(len(envelope))), len(voiced))
        pulse = np.exp(-(((phase - 0.35) / rng.uniform(0.1, 0.2)) ** 2))
        bursts.append(0.9**burst_index * (voiced * pulse + breathiness * breath * (0.3 + pulse)))
    return np.concatenate(bursts)


def generate_music(soundfont: Path, clip_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return (clip_count, n_samples) clips in which one to four General MIDI instruments play random notes."""
    programs = np.setdiff1d(np.arange(128), VOICE_PROGRAMS)
    events: list[tuple[int, bytes]] = []  # the time in ms, and the MIDI message
    for start_ms in range(0, clip_count * (CLIP_S + 1) * 1000, (CLIP_S + 1) * 1000):
        beat_ms = int(rng.uniform(100, 350))
        for channel in rng.choice([0, 1, 2, 3, 4, 9], rng.integers(1, 5), replace=False).tolist():
            events.append((start_ms, bytes([0xC0 + channel, 0 if channel == 9 else int(rng.choice(programs))])))
            root, time_ms, chord_size = rng.integers(36, 80), start_ms, rng.choice([1, 1, 3])
            while (end_ms := time_ms + beat_ms * int(rng.choice([1, 1, 2, 4]))) < start_ms + CLIP_S * 1000:
                for note in (root + rng.choice([0, 2, 4, 5, 7, 9, 12], chord_size, replace=False)).tolist():
                    events.append((time_ms, bytes([0x90 + channel, note, int(rng.integers(60, 120))])))
                    events.append((end_ms - 10, bytes([0x80 + channel, note, 0])))
                time_ms = end_ms
            events.append((start_ms + CLIP_S * 1000 + 500, bytes([0xB0 + channel, 120, 0])))  # all sound off
    with tempfile.TemporaryDirectory() as directory:
        midi_path, audio_path = Path(directory, "music.mid"), Path(directory, "music.wav")
        midi_path.write_bytes(encode_midi(events))
        options = ["-niq", "-R0", "-C0", f"-r{RATE}", "-F", audio_path]
        subprocess.run(["fluidsynth", *options, soundfont, midi_path], check=True, capture_output=True)
        audio = np.resize(read_mono(audio_path), (clip_count, (CLIP_S + 1) * RATE))
    return audio[:, : CLIP_S * RATE]


def encode_midi(events: list[tuple[int, bytes]]) -> bytes:
    """Return a format 0 MIDI file with one tick per millisecond. Events must be under 16 s apart."""
    track, previous_ms = bytearray(), 0
    for time_ms, message in sorted(events, key=lambda event: event[0]):
        delta, previous_ms = time_ms - previous_ms, time_ms
        track += bytes([0x80 | delta >> 7, delta & 0x7F]) + message
    track += b"\x00\xff\x2f\x00"
    return b"MThd\0\0\0\6\0\0\0\1" + (500).to_bytes(2, "big") + b"MTrk" + len(track).to_bytes(4, "big") + track


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--speech", type=Path, required=True, help="the directory whose vowels become laughs")
    parser.add_argument("--soundfont", type=Path, required=True, help="a General MIDI SoundFont")
    parser.add_argument("--out", type=Path, required=True, help="receives music/, machines/ and laughs/")
    parser.add_argument("--count", type=int, default=200, help="clips of each kind")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, speech_paths = np.random.default_rng(arguments.seed), list_audio_files(arguments.speech)
    clips_by_kind = {
        "music": list(generate_music(arguments.soundfont, arguments.count, rng)),
        "machines": [generate_machine(rng) for _ in range(arguments.count)],
        "laughs": [
            generate_laugh(read_mono(speech_paths[index]), rng)
            for index in rng.integers(len(speech_paths), size=arguments.count)
        ],
    }
    for kind, clips in clips_by_kind.items():
        (arguments.out / kind).mkdir(parents=True, exist_ok=True)
        for index, clip in enumerate(clips):
            soundfile.write(arguments.out / kind / f"{index}.flac", 0.5 * clip / (np.abs(clip).max() + 1e-9), RATE)


if __name__ == "__main__":
    main()
