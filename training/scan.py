"""The recurrence of a minGRU, state += gate * (candidate - state), with its gradient."""

from typing import Any

import torch
from torch import Tensor


class GatedScan(torch.autograd.Function):
    """Scans (n_scenes, n_blocks, width) gate logits and candidates along the blocks, from an initial state."""

    @staticmethod
    def forward(context: Any, gate_logits: Tensor, candidates: Tensor, initial_state: Tensor) -> Tensor:
        gates, states, state = gate_logits.sigmoid(), torch.empty_like(candidates), initial_state
        for index, gate in enumerate(gates.unbind(1)):
            states[:, index] = state = torch.lerp(state, candidates[:, index], gate)
        context.save_for_backward(gates, candidates, states)
        return states

    @staticmethod
    def backward(context: Any, state_gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        gates, candidates, states = context.saved_tensors
        candidate_gradients, gradient = torch.empty_like(candidates), torch.zeros_like(states[:, 0])
        for index in reversed(range(states.shape[1])):
            gradient = gradient + state_gradients[:, index]
            candidate_gradients[:, index] = gradient * gates[:, index]
            gradient = gradient - candidate_gradients[:, index]
        return candidate_gradients * (candidates - states), candidate_gradients, None
