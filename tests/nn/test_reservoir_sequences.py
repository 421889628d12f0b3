import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from esnfault.errors import EsnfaultError
from esnfault.functional import chunking
from esnfault.nn import Reservoir


def sequences(count, steps, features):
    generator = torch.Generator().manual_seed(0)
    return torch.randn(count, steps, features, generator=generator, dtype=torch.float64)


def plain_states(reservoir, x):
    w_in, w = reservoir.input_weights.cpu().numpy(), reservoir.recurrent_weights.cpu().numpy()
    states = np.zeros((*x.shape[:2], reservoir.units))
    for item, sequence in enumerate(x.cpu().numpy()):
        state = np.zeros(reservoir.units)
        for step, u in enumerate(sequence):
            state = (1 - reservoir.leak_rate) * state + np.tanh(w_in @ u + w @ state)
            states[item, step] = state
    return states


@given(st.integers(1, 5), st.integers(1, 9), st.integers(1, 4), st.floats(0, 1))
def test_states_equal_a_plain_loop(count, steps, features, leak_rate):
    reservoir, x = Reservoir(6, 0.9, leak_rate, 0.5, 0.5), sequences(count, steps, features)
    np.testing.assert_allclose(reservoir.states(x), plain_states(reservoir, x), atol=1e-10)


def test_chunks_and_earlier_calls_change_nothing(device, monkeypatch):
    monkeypatch.setattr(chunking, "CPU_ELEMENTS", 1024)
    reservoir, x = Reservoir(12, 0.9, input_density=1), sequences(11, 7, 3).to(device)
    reservoir.states(x.flip(0))
    states = reservoir.states(x)
    assert states.device.type == device.type
    np.testing.assert_allclose(states.cpu(), plain_states(reservoir, x), atol=1e-10)


def test_a_held_input_ends_where_forward_does(device):
    reservoir, u = Reservoir(7, input_density=1), sequences(4, 1, 5).to(device)
    last = reservoir.states(u.expand(-1, reservoir.steps, -1))[:, -1]
    torch.testing.assert_close(last, reservoir(u[:, 0])[:, 5:])
    torch.testing.assert_close(reservoir(u.expand(-1, reservoir.steps, -1)), reservoir(u[:, 0]))


def test_gradients_reach_the_input():
    x = sequences(2, 4, 3).requires_grad_()
    assert torch.autograd.gradcheck(Reservoir(5, 0.9, input_density=1).states, x)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (torch.ones(4, 3), "steps, features"),
        (torch.ones(4, 0, 3), "steps, features"),
        (torch.ones(4, 2, 3, dtype=torch.long), "runs over floats"),
        (torch.ones(4, 2, 5), "have 5 features, but the reservoir takes 3"),
    ],
)
def test_other_shapes_are_refused(x, message):
    with pytest.raises(EsnfaultError, match=message):
        Reservoir().fit(torch.ones(1, 3)).states(x)
