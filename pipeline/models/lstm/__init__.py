"""The LSTM baseline. `model.inner` is its number of units."""

from pipeline.config.family import ATTENTION_SETTINGS, Family

FAMILIES = {
    "lstm": Family(
        model="pipeline.models.lstm.model:LSTM",
        settings=("memory",),
        tolerated_settings=(*ATTENTION_SETTINGS, "context"),
        memory="recurrent state",
    )
}
