"""What is taken to hold no tensor is held against PyTorch."""

import pytest
import torch

from obelisk_lint.semantic.uses.losses import PLAIN_LOSSES


@pytest.mark.parametrize("api", sorted(PLAIN_LOSSES))
def test_a_plain_loss_has_nothing_to_move(api):
    loss = getattr(torch.nn, api.removeprefix("torch.nn."))()
    assert [*loss.parameters(), *loss.buffers()] == []
    assert loss.cuda(0) is loss
