"""One talker's recent speech, as far as it matters for the focus."""

import math

from doa_ros.core.attention.settings import AttentionSettings
from doa_ros.core.results import Track
from doa_ros.core.stream.block import UPDATE_S

MAX_SYLLABLE_GAP_S = 0.25  # a shorter gap is not silence
DETECTION_DELAY_S = 0.1  # of the detector's speech decision, after speech starts
# A new talker is confirmed by so many blocks above this activity, or else by this much speech.
CONFIDENT_ACTIVITY, MIN_CONFIDENT_BLOCKS, CONFIRMATION_SPEECH_S = 0.9, 4, 1.0
TURN_END_FACTOR = 3  # times pause_s: the silence that ends a turn
MAX_MONOLOGUE_FACTOR = 2  # times background_s; it bounds the silence that ends a monologue
MONOLOGUE_DECAY_RATE = 4.0  # seconds of monologue that each second of silence cancels
USUAL_LEVEL_TIME_CONSTANT_S = 10.0
NEW_VOICE_DB = 10.0  # this far above a monologue's usual level, it is somebody else in that direction
PEAK_DECAY_DB_PER_S = 3.0
PERSON_TIMEOUT_S = 1.0  # for which a talker counts as seen after their last match, since detections flicker


class TurnState:
    """Speech that does not stand out from babble counts as silence."""

    def __init__(self) -> None:
        self.listed_time = -math.inf
        self.speech_time = -math.inf  # of the latest speech
        self.peak_snr_db = -math.inf  # in babble, the decaying peak of the speech that stood out, at `speech_time`
        self.turn_s = 0.0  # the current turn's speech minus its gaps
        self.monologue_s = 0.0  # for which the talker has gone on without taking turns
        self.is_overlapping = False  # the turn has continued since the focus last moved
        self.confirmation = 0.0  # from 1, the talker is unlikely to be a sound that was taken for speech
        self._usual_level_db = math.nan
        self._unseen_s = math.inf

    @property
    def is_seen(self) -> bool:
        return self._unseen_s < PERSON_TIMEOUT_S

    def update_speech(self, track: Track, time: float, min_snr_db: float, settings: AttentionSettings) -> None:
        """Add the block that ends at `time` seconds, in which `track` is listed."""
        is_commanded = track.listen_index >= 0
        if min_snr_db == -math.inf or is_commanded:
            self.speech_time = time - track.silent_s
        elif not track.silent_s and track.snr_db >= min_snr_db:
            decayed_db = self.peak_snr_db - PEAK_DECAY_DB_PER_S * (time - self.speech_time)
            self.speech_time, self.peak_snr_db = time, max(track.snr_db, decayed_db)
        silent_s, was_listed = time - self.speech_time, time - self.listed_time < 1.5 * UPDATE_S
        if was_listed and silent_s <= settings.pause_s * TURN_END_FACTOR:
            if silent_s >= MAX_SYLLABLE_GAP_S:
                self.turn_s = max(self.turn_s - UPDATE_S, 0.0)
            else:
                self.turn_s = self.turn_s + UPDATE_S if self.turn_s or min_snr_db > -math.inf else DETECTION_DELAY_S
        else:
            self.is_overlapping = False
            self.turn_s = 0.0 if silent_s else min(time - track.onset_time, settings.yield_s)
        self.listed_time = time
        self._unseen_s = 0.0 if track.person >= 0 or is_commanded else self._unseen_s + UPDATE_S
        if not track.silent_s:
            is_confident = track.activity > CONFIDENT_ACTIVITY
            self.confirmation += 1 / MIN_CONFIDENT_BLOCKS if is_confident else UPDATE_S / CONFIRMATION_SPEECH_S
            if not math.isnan(track.level_db):
                self._update_usual_level(track.level_db, settings)

    def update_monologue(self, time: float, is_other_turn: bool, is_focus: bool, settings: AttentionSettings) -> None:
        """Add one block. A pause shortens the monologue, and a pause for the robot or another talker ends it."""
        if time - self.speech_time <= settings.pause_s * TURN_END_FACTOR:
            max_s = MAX_MONOLOGUE_FACTOR * max(settings.background_s, settings.monologue_s)
            self.monologue_s = min(self.monologue_s + UPDATE_S, max_s)
        elif not is_other_turn:
            self.monologue_s = max(self.monologue_s - MONOLOGUE_DECAY_RATE * UPDATE_S, 0.0)
        elif is_focus or not self.is_background(settings):  # a background source is probably just masked
            self.monologue_s = 0.0

    def is_background(self, settings: AttentionSettings) -> bool:
        return 0 < settings.background_s <= self.monologue_s

    def _update_usual_level(self, level_db: float, settings: AttentionSettings) -> None:
        if self.is_background(settings) and level_db > self._usual_level_db + NEW_VOICE_DB:
            self.monologue_s = 0.0
        rate = UPDATE_S / min(self.monologue_s + UPDATE_S, USUAL_LEVEL_TIME_CONSTANT_S)
        usual_db = self._usual_level_db
        self._usual_level_db = level_db if math.isnan(usual_db) else usual_db + rate * (level_db - usual_db)
