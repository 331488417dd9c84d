"""A CPU's counterpart of a CUDA graph: the kernels of a pass are recorded once, and then played without the model.

In a small model, a quarter of a pass is not arithmetic, but modules, autograd, views and allocations. A tape always
reads and writes the same tensors, so it needs none of those. It calls the same kernels, and so gives the same bits.

`recording` notes the calls, `memory` gives their tensors a fixed place, and `playing` makes a `Tape` of them.
"""
