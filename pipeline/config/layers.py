"""Lay one layer of settings over another."""

from typing import Any, TypeVar

from pydantic import BaseModel

Group = TypeVar("Group", bound=BaseModel)


def merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Return `base` with the changes applied. Mappings merge key by key. Any other value, even a list, is replaced."""
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(merged.get(key), dict) and isinstance(value, dict):
            merged[key] = merge(merged[key], value)
        else:
            merged[key] = value
    return merged


def overlay(kind: type[Group], *layers: BaseModel) -> Group:
    """Build a `kind` from the values that the layers set explicitly. Later layers win."""
    merged: dict[str, Any] = {}
    for layer in layers:
        merged = merge(merged, layer.model_dump(exclude_unset=True, include=set(kind.model_fields)))
    return kind.model_validate(merged)
