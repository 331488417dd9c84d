"""A KV cache that is written in place. The plain one copies all keys and values for each new token.

Axes: B batch, H heads, T new keys, d head width.
"""

from dataclasses import dataclass, field

from torch import Tensor

from pipeline.models.attention_inputs import KVCache


@dataclass
class PreallocatedKVCache(KVCache):
    capacity: int = 0  # the most keys that a layer will hold
    filled: dict[object, int] = field(default_factory=dict)  # by attention layer

    @property
    def keys(self) -> int:
        """The number of keys that every layer holds."""
        return min(self.filled.values())

    def extend(self, attention: object, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        B, H, T, d = k.shape
        if attention not in self.filled:
            self.keys_and_values[attention] = k.new_empty(B, H, self.capacity, d), v.new_empty(B, H, self.capacity, d)
        start = self.filled.get(attention, 0)
        end = self.filled[attention] = start + T
        all_k, all_v = self.keys_and_values[attention]
        all_k[:, :, start:end] = k
        all_v[:, :, start:end] = v
        return all_k[:, :, :end], all_v[:, :, :end]

    def keep_rows(self, rows: Tensor) -> None:
        self.keys_and_values = {attention: (k[rows], v[rows]) for attention, (k, v) in self.keys_and_values.items()}
