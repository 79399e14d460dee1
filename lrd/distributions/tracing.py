"""Living with autograd, forward-mode derivatives and `torch.func`'s transforms."""

import torch
from torch import Tensor
from torch.autograd import forward_ad


def tracked(*tensors: Tensor) -> bool:
    """Whether what is done with these is being differentiated or vectorised."""
    return any(
        (tensor.requires_grad and torch.is_grad_enabled())
        or unwrapped(tensor) is not tensor
        or forward_ad.unpack_dual(tensor).tangent is not None
        for tensor in tensors
    )


def unwrapped(tensor: Tensor) -> Tensor:
    """Under `torch.vmap`, the values of the whole batch. Only for choosing a path or wording an error."""
    return torch.func.debug_unwrap(tensor)


def anywhere(flags: Tensor) -> bool:
    """Whether any flag is set, in any member of a batch that `torch.vmap` hides."""
    return bool(torch._is_any_true(flags))
