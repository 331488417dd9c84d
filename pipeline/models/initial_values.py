"""Tell which parameters a module has initialised itself, and which are left for the paper's initialisation."""

import traceback
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


class InitialValues(TorchFunctionMode):
    """A context to build a model in, so that `self_initialised` can be asked afterwards.

    Within it `torch.empty` gives NaN. With `watch_layers`, it also notes the values that PyTorch's own layers, such as
    nn.Linear, give themselves, so that a plugin's change to one can be recognised.
    """

    def __init__(self, watch_layers: bool) -> None:
        super().__init__()
        self.watch_layers = watch_layers
        self.defaults: dict[int, Tensor] = {}  # by the address of the parameter's storage

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        if function in (torch.empty, torch.empty_like, Tensor.new_empty) and result.is_floating_point():
            result.data.fill_(torch.nan)
        if self.watch_layers and isinstance(result, Tensor) and _is_in_reset_parameters():
            whole = result if result._base is None else result._base
            self.defaults[whole.untyped_storage().data_ptr()] = whole.detach().clone()
        return result

    def self_initialised(self, model: nn.Module) -> set[str]:
        """Return the names of the parameters that keep their values.

        The paper's initialisation replaces the defaults of PyTorch's layers, except inside a position scheme.
        """
        schemes = [module for module in model.modules() if getattr(module, "keeps_initial_values", False)]
        modules_in_schemes = {module for scheme in schemes for module in scheme.modules()}
        names = set()
        for prefix, module in model.named_modules():
            is_pytorch_layer = type(module).__module__.startswith("torch.nn") and module not in modules_in_schemes
            for name, parameter in module.named_parameters(prefix, recurse=False):
                if parameter.is_meta or parameter.isnan().any():
                    continue
                if not is_pytorch_layer or self._has_been_changed(parameter):
                    names.add(name)
        return names

    def _has_been_changed(self, parameter: Tensor) -> bool:
        default = self.defaults.get(parameter.untyped_storage().data_ptr())
        return self.watch_layers and (default is None or not torch.equal(default, parameter))


def _is_in_reset_parameters() -> bool:
    return any(
        frame.f_code.co_name.endswith("reset_parameters") and frame.f_globals["__name__"].startswith("torch.nn")
        for frame, _ in traceback.walk_stack(None)
    )
