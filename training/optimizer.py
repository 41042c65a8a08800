"""Muon (Jordan and others, 2024) for the hidden layers' matrices, and Adam for the other parameters."""

import torch
from torch import Tensor, nn

MIN_MUON_WIDTH = 16


class Muon(torch.optim.Optimizer):
    """Orthogonalised Nesterov momentum. Unlike torch's, it works in float32, which CPUs need, and batches by shape."""

    def __init__(self, matrices: list[Tensor], lr: float, momentum: float = 0.95, weight_decay: float = 0.03):
        shapes = dict.fromkeys(matrix.shape for matrix in matrices)
        groups = [{"params": [matrix for matrix in matrices if matrix.shape == shape]} for shape in shapes]
        super().__init__(groups, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            gradients = torch.stack([matrix.grad for matrix in group["params"]])
            average = self.state[group["params"][0]].setdefault("average", torch.zeros_like(gradients))
            average.lerp_(gradients, 1 - group["momentum"])
            updates = orthogonalize_matrices(gradients.lerp(average, group["momentum"]))
            scale = max(1, gradients.shape[1] / gradients.shape[2]) ** 0.5
            for matrix, update in zip(group["params"], updates, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=group["lr"] * scale)


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Bring the singular values of (n_matrices, n_rows, n_columns) near 1, by five Newton-Schulz iterations."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize_matrices(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-9)
    for _ in range(5):
        gram = matrices @ matrices.mT
        matrices = 3.4445 * matrices + (2.0315 * gram @ gram - 4.775 * gram) @ matrices
    return matrices


def make_optimizers(model: nn.Module, learning_rate: float) -> list[torch.optim.Optimizer]:
    """`learning_rate` is Muon's. Each group's peak rate is also stored as `peak_lr`."""
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Linear)]
    matrices = [layer.weight for layer in layers if min(layer.weight.shape) >= MIN_MUON_WIDTH]
    others = [parameter for parameter in model.parameters() if all(parameter is not matrix for matrix in matrices)]
    optimizers = [Muon(matrices, learning_rate), torch.optim.Adam(others, 0.4 * learning_rate, (0.9, 0.99), fused=True)]
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["peak_lr"] = group["lr"]
    return optimizers
