"""Download through the client of the Hugging Face hub, which obeys HF_ENDPOINT and sends the user's token."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pipeline.data.io.integrity import BadDownload
from pipeline.data.io.transfer import TemporaryFailure, accepted_wait, user_agent

HUB_FILE = re.compile(r"https://huggingface\.co/datasets/([^/]+/[^/]+)/resolve/([^/]+)/(.+)")


def client_options() -> dict[str, Any]:
    return {"endpoint": os.environ.get("HF_ENDPOINT"), "user_agent": user_agent()}


@contextmanager
def hub_errors() -> Iterator[None]:
    """Turn the client's errors into BadDownload, and stop it from sleeping through a long Retry-After."""
    from huggingface_hub import get_session

    hooks = get_session().event_hooks["response"]
    hooks.append(_refuse_long_wait)
    try:
        yield
    except BadDownload:
        raise
    except Exception as error:  # The client raises its own errors and those of its HTTP library.
        if isinstance(error, OSError) and error.errno:  # This one comes from the disk.
            raise
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        if response is None:
            raise BadDownload(f"failed ({type(error).__name__})") from error
        failure = TemporaryFailure if response.status_code == 429 else BadDownload
        raise failure(f"failed ({response.status_code} {response.reason_phrase})") from error
    finally:
        hooks.remove(_refuse_long_wait)


def _refuse_long_wait(response: Any) -> None:
    if response.is_error:
        accepted_wait(response.headers.get("Retry-After", ""))


def list_hub_folder(url: str) -> list[str]:
    """Return the names in the folder at an address of the hub, which ends with a slash."""
    from huggingface_hub import HfApi

    ((dataset, revision, folder),) = HUB_FILE.findall(url)
    with hub_errors():
        paths = HfApi(**client_options()).list_repo_files(dataset, repo_type="dataset", revision=revision)
    return sorted(path.removeprefix(folder) for path in paths if path.startswith(folder))


def transfer_from_hub(url: str, part: Path) -> None:
    """Write the file at an address of the hub to `part`, and leave no second copy in the hub's own cache."""
    from huggingface_hub import hf_hub_download

    ((dataset, revision, name),) = HUB_FILE.findall(url)
    staging = part.with_suffix(".hub.part")
    shutil.rmtree(staging, ignore_errors=True)
    try:
        with hub_errors():
            path = hf_hub_download(
                dataset, name, repo_type="dataset", revision=revision, local_dir=staging, **client_options()
            )
        Path(path).replace(part)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
