"""The ways in which a released model may differ from a model of its family that is trained here."""

from dataclasses import dataclass

from torch import Tensor, nn

from pipeline.common.errors import UserError


@dataclass(frozen=True)
class Variant:
    """The differences of one model. They are stored in the metadata of its weights file."""

    untied: bool = False  # the output layer has its own matrix, `output_weight`
    exact_gelu: bool = False  # GELU is exact, and not the tanh approximation
    missing_head: str = ""  # if the checkpoint lacked the language-model head, the name of one missing tensor


def apply_variant(model: nn.Module, variant: Variant) -> None:
    """Change a newly built model into the variant. An untied output matrix starts as a copy of the embeddings."""
    model.variant = variant  # type: ignore[assignment]
    if variant.untied:
        model.output_weight = nn.Parameter(model.get_parameter("embedding.weight").detach().clone())
    if variant.exact_gelu:
        for module in model.modules():
            if isinstance(module, nn.GELU):
                module.approximate = "none"


def variant_of(model: nn.Module) -> Variant:
    return getattr(model, "variant", Variant())


def require_head(model: nn.Module) -> None:
    """Raise a UserError if the model was saved without its language-model head."""
    missing = variant_of(model).missing_head
    if missing:
        raise UserError(
            f"This model was saved without its language-model head: its weights have no {missing}. "
            "It cannot predict tokens or be exported, but it can be fine-tuned with finetune.lm_weight 0."
        )


def output_matrix(model: nn.Module) -> Tensor:
    """Return the matrix that turns states into logits: the input embeddings, unless the model is untied."""
    require_head(model)
    return model.get_parameter("output_weight" if variant_of(model).untied else "embedding.weight")
