"""Let the tensors of a tape share memory where their lives do not overlap, so that a pass stays in the cache."""

from typing import Any

from torch import Tensor, UntypedStorage

from pipeline.models.kernels.tape.recording import Call, storages_of


class SharedMemory:
    """Each tensor that the calls create takes the latest memory to become free that fits it. `outputs` keep theirs."""

    def __init__(self, calls: list[Call], outputs: Any) -> None:
        last_use = {storage: call for call in calls for storage in call.creates + call.reads}
        kept = set(storages_of(outputs))
        self.places: dict[UntypedStorage, UntypedStorage] = {}
        free: list[UntypedStorage] = []
        for call in calls:
            for storage in call.creates:
                if storage not in kept:
                    self.places[storage] = _take(free, storage)
            for storage in dict.fromkeys(call.creates + call.reads):
                if storage in self.places and last_use[storage] is call:
                    free.append(self.places[storage])

    def placed(self, tensor: Tensor) -> Tensor:
        """Return a tensor with this one's layout, in the memory that it was given."""
        storage = tensor.untyped_storage()
        place = self.places.get(storage, storage)
        return tensor.new_empty(0).set_(place, tensor.storage_offset(), tensor.shape, tensor.stride())


def _take(free: list[UntypedStorage], storage: UntypedStorage) -> UntypedStorage:
    for place in reversed(free):
        if storage.nbytes() <= place.nbytes() <= 2 * storage.nbytes():
            free.remove(place)
            return place
    return storage
