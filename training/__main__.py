"""Train the detector on scenes simulated from directories of audio, and write its weights.

python -m training --speech read=5 words=1 --sounds things=3 music=1 --out RUN_DIRECTORY

It needs 16 GB of memory. A run that was interrupted resumes from RUN_DIRECTORY/checkpoint.pt.
"""

import argparse
import random
import time
from pathlib import Path

import torch
from torch import Tensor, nn

from training.loss import LOSS_WEIGHTS, compute_losses, compute_mixture_losses
from training.mixtures import MixturePool
from training.network import SPECTRAL_WIDTH, Network, NetworkSize, export_weights, import_network
from training.optimizer import make_optimizers
from training.recipe import Recipe
from training.replay import ReplayBuffer
from training.simulation.corpus import Corpus

WARM_UP_STEPS, DECAY_FRACTION = 50, 0.7
CHECKPOINT_PERIOD_S = 60
MIXTURE_BLOCKS = 128
CONTINUED_FRACTION = 0.3  # of the mixtures, which start from the state that another has left


def parse_weighted_directory(text: str) -> tuple[Path, float]:
    directory, _, weight = text.rpartition("=")
    return Path(directory), float(weight)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("--speech", "--sounds"):
        parser.add_argument(name, type=parse_weighted_directory, nargs="+", required=True, metavar="DIRECTORY=WEIGHT")
    parser.add_argument("--out", type=Path, required=True, help="receives checkpoint.pt and weights.npz")
    parser.add_argument("--initial-weights", type=Path, help="a weights.npz to start from, which also sets the size")
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--learning-rate", type=float, default=0.007)
    parser.add_argument("--duration-s", type=float, default=float("inf"), help="shorten the schedule to end by then")
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def compute_batch_losses(
    model: nn.ModuleDict, buffer: ReplayBuffer, pool: MixturePool, recipe: Recipe
) -> dict[str, Tensor]:
    features, targets, is_continued = buffer.draw_batch()
    mixtures = pool.draw_mixtures(recipe.mixture_count, MIXTURE_BLOCKS)
    outputs, onset_weights = model.network(features, is_continued)
    spectral = model.network.encode_spectrum(mixtures.spectral, torch.rand(recipe.mixture_count) < CONTINUED_FRACTION)
    band_logits, activity_logits = model.network.get_band_context(spectral)[..., 0], model.activity_head(spectral)
    losses = compute_losses(outputs, onset_weights, features, targets)
    return losses | compute_mixture_losses(band_logits, activity_logits, mixtures)


def main() -> None:
    arguments, start_s = parse_arguments(), time.monotonic()
    recipe = Recipe()
    torch.set_flush_denormal(True)
    torch.manual_seed(arguments.seed)
    network = import_network(arguments.initial_weights) if arguments.initial_weights else Network(NetworkSize())
    model = nn.ModuleDict({"network": network, "activity_head": nn.Linear(SPECTRAL_WIDTH, 2)})
    optimizers, first_step = make_optimizers(model, arguments.learning_rate), 0
    arguments.out.mkdir(parents=True, exist_ok=True)
    if (checkpoint_path := arguments.out / "checkpoint.pt").exists():
        first_step, *states = torch.load(checkpoint_path)
        for part, state in zip([model, *optimizers], states, strict=True):
            part.load_state_dict(state)
    random.seed(f"{arguments.seed} {first_step}")
    torch.manual_seed(random.getrandbits(63))

    speech, sounds = Corpus(dict(arguments.speech)), Corpus(dict(arguments.sounds))
    buffer, pool = ReplayBuffer(speech, sounds, recipe), MixturePool(speech, sounds)
    history, checkpoint_s = [], time.monotonic()
    for step in range(first_step, arguments.steps):
        if (step - first_step) % recipe.steps_per_refill == 0:
            buffer.refill()
            pool.refill()
        losses = compute_batch_losses(model, buffer, pool, recipe)
        history.append(torch.stack(list(losses.values())).detach())
        model.zero_grad()
        torch.stack([weight * losses[name] for name, weight in LOSS_WEIGHTS.items()]).sum().backward()
        progress = max(step / arguments.steps, (time.monotonic() - start_s) / arguments.duration_s)
        schedule = min((step - first_step + 1) / WARM_UP_STEPS, 1, max(1 - progress, 0) / DECAY_FRACTION)
        if nn.utils.clip_grad_norm_(model.parameters(), 1).isfinite():
            for optimizer in optimizers:
                for group in optimizer.param_groups:
                    group["lr"] = schedule * group["peak_lr"]
                optimizer.step()

        is_last = step + 1 == arguments.steps or progress >= 1
        if is_last or time.monotonic() - checkpoint_s > CHECKPOINT_PERIOD_S:
            means = (f"{name}={mean:.4f}" for name, mean in zip(losses, torch.stack(history).mean(0), strict=True))
            print(f"{time.monotonic() - start_s:.0f} s, step {step + 1}:", *means, flush=True)
            temporary_path = checkpoint_path.with_suffix(".tmp")
            torch.save([step + 1, *(part.state_dict() for part in [model, *optimizers])], temporary_path)
            temporary_path.replace(checkpoint_path)
            export_weights(network, arguments.out / "weights.npz")
            history, checkpoint_s = [], time.monotonic()
        if is_last:
            break


if __name__ == "__main__":
    main()
