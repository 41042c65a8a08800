"""A buffer of simulated scenes, which mixes microphone counts within a batch and uses each scene more than once."""

import random

import torch
from torch import Tensor

from training.features import Features, compute_features
from training.loss import Targets, make_targets
from training.recipe import Recipe
from training.simulation.corpus import Corpus
from training.simulation.draws import BLOCK_COUNT, draw_bernoulli
from training.simulation.scenes import simulate_scenes

MIC_COUNTS = (2, 2, 2, 3, 3, 3, 4, 4, 4, 4, 4, 4, 4, 4, 4, 5, 6, 6, 6, 6, 7, 8, 8, 8, 8, 8)
MAX_SOURCE_COUNTS = (2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 3, 4, 4, 5, 6, 8)
ECHO_PROBABILITY = 0.22
ENDLESS_FRACTION = 0.4  # of the scenes, which start from the state that another has left, as in an endless stream
HALF_PRECISION_FIELDS = ("spectral", "bands", "posteriors", "onset_vectors")
CONSTANT_FIELDS = ("cells", "positions", "whitening", "concentration")  # have no axis of blocks


class ReplayBuffer:
    """A ring of the latest scenes' features and targets."""

    def __init__(self, speech: Corpus, sounds: Corpus, recipe: Recipe):
        self._speech, self._sounds, self._recipe = speech, sounds, recipe
        self._storage: dict[str, Tensor] = {}
        self._scene_count = 0  # simulated so far
        # Each row of a batch works through one scene, so that the network's state carries over as it does in use.
        self._scenes = torch.zeros(recipe.batch_size, dtype=torch.long)
        self._starts = torch.arange(recipe.batch_size) * recipe.excerpt_blocks % BLOCK_COUNT

    def refill(self) -> None:
        """Replace the oldest scenes with new ones."""
        recipe = self._recipe
        mic_count = random.choice(MIC_COUNTS)
        sizes = recipe.refill_size, mic_count, random.choice(MAX_SOURCE_COUNTS)
        scenes = simulate_scenes(self._speech, self._sounds, *sizes, has_echo=random.random() < ECHO_PROBABILITY)
        features = compute_features(scenes.audio, scenes.arrays.stated_positions, scenes.arrays.is_level, scenes.echo)
        fields = features.pad_microphones(max(MIC_COUNTS))._asdict() | make_targets(scenes)._asdict()
        start = self._scene_count % recipe.buffer_size
        for name, field in fields.items():
            if name not in self._storage:
                dtype = torch.float16 if name in HALF_PRECISION_FIELDS else field.dtype
                self._storage[name] = torch.empty(recipe.buffer_size, *field.shape[1:], dtype=dtype)
            self._storage[name][start : start + recipe.refill_size] = field.nan_to_num(0, 0, 0)
        self._scene_count += recipe.refill_size

    def draw_batch(self) -> tuple[Features, Targets, Tensor]:
        """Return each row's next excerpt, and (batch_size,) whether the network is to keep that row's state."""
        scenes, blocks, is_continued = self.advance_excerpts()
        fields = [
            self._storage[name][scenes if name in CONSTANT_FIELDS else (scenes[:, None], blocks)]
            for name in Features._fields + Targets._fields
        ]
        fields = [field.float() if field.dtype == torch.float16 else field for field in fields]
        return Features(*fields[: len(Features._fields)]), Targets(*fields[len(Features._fields) :]), is_continued

    def advance_excerpts(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return each row's scene, its (batch_size, excerpt_blocks) block indices, and whether it keeps its state."""
        recipe = self._recipe
        self._starts = (self._starts + recipe.excerpt_blocks) % BLOCK_COUNT
        is_new = self._starts == 0
        drawn = torch.randint_like(self._scenes, min(self._scene_count, recipe.buffer_size))
        self._scenes = torch.where(is_new, drawn, self._scenes)
        is_continued = ~is_new | draw_bernoulli(ENDLESS_FRACTION, recipe.batch_size)
        return self._scenes, self._starts[:, None] + torch.arange(recipe.excerpt_blocks), is_continued
