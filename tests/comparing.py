"""Compare two computations in their outputs and their gradients."""

import torch

TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 5e-2}


def output_and_gradients(function, inputs, dtype=None):
    inputs = [x.detach().to(dtype or x.dtype).requires_grad_() for x in inputs]
    out = function(*inputs)
    direction = torch.randn(out.shape, generator=torch.Generator().manual_seed(1)).to(out)
    return [out, *torch.autograd.grad(out, inputs, direction, materialize_grads=True)]


def assert_near(actual, expected, tolerance):
    """Within `tolerance` of each tensor's own size, or of 1 if it is smaller."""
    for a, e in zip(actual, expected, strict=True):
        size = max(1.0, e.abs().max().item()) if e.numel() else 1.0
        torch.testing.assert_close(a.double(), e.double(), rtol=0, atol=tolerance * size)


def assert_same_function(fast, plain, inputs, autocast=None):
    """`plain` runs in float64; `fast` in the inputs' type, or under `autocast`."""
    if autocast:  # so that rounding the inputs is no part of the error
        inputs = [x.to(autocast).to(x.dtype) for x in inputs]

    def cast(*tensors):
        with torch.autocast(tensors[0].device.type, autocast, enabled=autocast is not None):
            return fast(*tensors)

    actual = output_and_gradients(cast, inputs)
    assert actual[0].dtype == (autocast or inputs[0].dtype)
    expected = output_and_gradients(plain, inputs, torch.float64)
    assert_near(actual, expected, TOLERANCES[actual[0].dtype])
