"""Synthesis of one stamped audio stream per talker from separated spectra."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from doa_ros.core.results import Track, Voice
from doa_ros.core.stream.block import RATE, UPDATE_S, UPDATE_SAMPLES
from doa_ros.core.stream.stft import InverseStft
from doa_ros.core.stream.timeline import Timeline
from doa_ros.core.voices.framing import Framing
from doa_ros.core.voices.limiter import Limiter
from doa_ros.core.voices.snapshot import SeparatorSnapshot

PRE_ROLL_S = 0.4  # before a track's onset, since the tracker can miss a soft or overlapped first syllable
MAX_BACKFILL_UPDATES = round(3.0 / UPDATE_S)  # of past audio at the start of a new stream


def split_into_blocks(voice: Voice) -> list[Voice]:
    """Split `voice` into blocks of 512 samples, aligned with its end, so that only the first may be shorter."""
    if len(voice.samples) == UPDATE_SAMPLES:
        return [voice]
    edges = [0, *reversed(range(len(voice.samples), 0, -UPDATE_SAMPLES))]
    return [
        replace(
            voice,
            start_sample=voice.start_sample + start,
            stamp_ns=voice.stamp_ns + start * 1_000_000_000 // RATE,
            samples=voice.samples[start:end],
        )
        for start, end in pairwise(edges)
    ]


class _StreamState:
    """The synthesis state of one talker's audio stream."""

    def __init__(self, track: Track):
        self.track = track
        self.limiter = Limiter()
        self.recent_spectra: deque[np.ndarray] = deque()  # each (n_frames, n_bins); they overlap the next output


class VoiceStreams:
    """Converts each track's separated spectra to audio by overlap-add.

    A track's audio segments are contiguous while the tracker reports it, and never overlap.
    """

    def __init__(self, framing: Framing, timeline: Timeline):
        self._framing, self._timeline = framing, timeline
        self._delay_samples = framing.delay_samples
        self._streams: dict[int, _StreamState] = {}  # by track id
        self._end_samples: dict[int, int] = {}  # by track id: the end of the audio returned so far
        self._inverse_stft = InverseStft(*framing)  # shared by all streams, which is cheaper than one each
        self._track_ids: list[int] | None = []  # of the rows of `_inverse_stft`; None forces a rebuild

    def set_framing(self, framing: Framing) -> None:
        """Change the frame sizes. Each stream resumes at the sample at which it ended."""
        if framing != self._framing:
            self._framing, self._delay_samples, self._track_ids = framing, framing.delay_samples, None
            for stream in self._streams.values():
                stream.recent_spectra.clear()

    def process(
        self,
        start_index: int,
        track_lists: Sequence[Sequence[Track]],
        spectra: np.ndarray,
        snapshot: SeparatorSnapshot,
        is_muted: bool,
    ) -> list[list[Voice]]:
        """Convert separated `spectra` to audio. Return a list of per-talker segments for each 512-sample block.

        `spectra` has shape (n_frames, n_tracks, n_bins), and begins at the block with index `start_index`.
        `track_lists` has each block's tracks, all with the same ids. A new talker's first segment also includes the
        audio from before their detection: it is separated from the input history in `snapshot`, or is zeros if
        `is_muted`.
        """
        voices, backfills = [], {}
        if (track_ids := [track.id for track in track_lists[0]]) != self._track_ids:
            removed_ids = [track_id for track_id in self._streams if track_id not in track_ids]
            voices = [self._close_stream(track_id, start_index) for track_id in removed_ids]
            for track in track_lists[0]:
                if track.id not in self._streams or not self._streams[track.id].recent_spectra:
                    backfills[track.id] = self._open_stream(track, start_index, snapshot, is_muted)
            self._rebuild_inverse_stft(track_ids)
        audio = self._inverse_stft.push(spectra) if track_ids else np.zeros((0, 0))
        peak = float(np.abs(audio).max()) if track_ids else 0.0
        for row, track_id in enumerate(track_ids):
            self._streams[track_id].recent_spectra.append(spectra[:, row])
        results = []
        for offset, tracks in enumerate(track_lists):
            for row, track in enumerate(tracks):
                stream = self._streams[track.id]
                stream.track, samples = track, audio[row, offset * UPDATE_SAMPLES : (offset + 1) * UPDATE_SAMPLES]
                if track.id in backfills:
                    samples = np.concatenate([backfills.pop(track.id), samples])
                    voices.append(self._create_voice(stream, samples, start_index + 1))
                else:
                    voices.append(self._create_voice(stream, samples, start_index + offset + 1, peak))
            results.append([voice for voice in voices if len(voice.samples)])
            voices = []
        return results

    def _open_stream(self, track: Track, update_index: int, snapshot: SeparatorSnapshot, is_muted: bool) -> np.ndarray:
        """Start the stream of `track`. Return its separated samples from before block `update_index`.

        They begin up to PRE_ROLL_S before the track's onset, so that its first words are included.
        """
        resume_sample = self._end_samples.get(track.id, 0)
        # Overlap-add fades in over the delay. That fade is output after a gap, and cut off if the stream continues.
        if track.id in self._end_samples and track.id not in self._streams:
            resume_sample += self._delay_samples
        start_sample = max(round((track.onset_time - PRE_ROLL_S) * RATE), resume_sample)
        start_index = max(start_sample // UPDATE_SAMPLES, update_index - MAX_BACKFILL_UPDATES)
        if is_muted or start_index >= update_index:
            spectra = self._framing.create_silence(max(update_index - start_index, 0), 1)[:, 0]
        else:
            spectra = snapshot.separate_spectra(track.id, start_index, update_index)
        stream = self._streams.setdefault(track.id, _StreamState(track))
        stream.recent_spectra = deque([spectra], self._framing.delay_updates)
        return InverseStft(*self._framing).push(spectra) if len(spectra) else np.zeros(0, np.float32)

    def _rebuild_inverse_stft(self, track_ids: list[int]) -> None:
        self._track_ids, self._inverse_stft = track_ids, InverseStft(*self._framing)
        if track_ids:
            overlaps = [self._get_overlapping_frames(self._streams[track_id]) for track_id in track_ids]
            self._inverse_stft.push(np.stack(overlaps, axis=1))

    def _get_overlapping_frames(self, stream: _StreamState) -> np.ndarray:
        """Return the stream's latest frames that overlap its next output, shape (n_frames, n_bins)."""
        padding = self._framing.create_silence(self._framing.delay_updates, 1)[:, 0]
        return np.concatenate([padding, *stream.recent_spectra])[-len(padding) :]

    def _close_stream(self, track_id: int, update_index: int) -> Voice:
        """Return the overlap-add tail of a track that is no longer reported, which fades its audio out."""
        stream = self._streams.pop(track_id)
        oldest_sample = (update_index - MAX_BACKFILL_UPDATES) * UPDATE_SAMPLES - self._delay_samples
        self._end_samples = {other_id: end for other_id, end in self._end_samples.items() if end > oldest_sample}
        spectra = self._get_overlapping_frames(stream)
        samples = InverseStft(*self._framing).push(np.concatenate([spectra, np.zeros_like(spectra)]))
        return self._create_voice(stream, samples, update_index + self._framing.delay_updates)

    def _create_voice(
        self, stream: _StreamState, samples: np.ndarray, end_index: int, peak: float | None = None
    ) -> Voice:
        """Limit and stamp the part of `samples` that has not been returned before.

        `samples` were synthesised from the frames before block `end_index`. `peak` bounds their magnitude, if known.
        """
        track, end = stream.track, end_index * UPDATE_SAMPLES - self._delay_samples
        start = max(end - len(samples), self._end_samples.get(track.id, 0))
        self._end_samples[track.id] = max(start, end)
        samples = stream.limiter.process(samples[start - end + len(samples) :], peak)
        return Voice(track.id, track.slot, start, self._timeline.stamp_ns(start), samples)
