"""Copy one address to a file over HTTP. urllib3 decides when to try again, and how long to wait."""

import sys
from importlib.metadata import version
from pathlib import Path

import requests
from requests.adapters import HTTPAdapter
from tqdm import tqdm
from urllib3 import BaseHTTPResponse, Retry
from urllib3.exceptions import DecodeError, HTTPError, InvalidHeader, MaxRetryError

from pipeline.data.io.integrity import BadDownload

CHUNK_BYTES = 2**20
TIMEOUT_SECONDS = (15, 120)  # The first is the limit for connecting, and the second for a silence after that.
LONGEST_WAIT_SECONDS = 300  # The Hugging Face hub counts requests in windows of this length.
PASSING_STATUSES = (408, 429, 500, 502, 503, 504)  # A later request may well succeed.
RUN_AGAIN_LATER = "Run the same command again later: the files that are finished are kept."


class TemporaryFailure(BadDownload):
    """The server limits requests, is down or keeps breaking off, so the same command may succeed later."""


def user_agent() -> str:
    return f"lm-ablate/{version('lm-ablate')}"


def accepted_wait(retry_after: str) -> float:
    """Return the seconds that a Retry-After header asks for, or raise TemporaryFailure if that is too long to wait."""
    try:
        seconds = Retry().parse_retry_after(retry_after)
    except InvalidHeader:
        return 0
    if seconds > LONGEST_WAIT_SECONDS:
        raise TemporaryFailure(f"was refused for the next {seconds / 60:.0f} minutes")
    return seconds


class _AnnouncedRetry(Retry):
    """A retry policy that says when a server makes it wait, and gives up if the wait is long."""

    def get_retry_after(self, response: BaseHTTPResponse) -> float:
        seconds = accepted_wait(response.headers.get("Retry-After", ""))
        if seconds:
            print(f"The server is busy, so the download waits {seconds:.0f} s.", file=sys.stderr)
        return seconds


# The waits are 0, 4, 8, 16 and 32 seconds. A host that cannot be reached at all is given up sooner.
RETRY = _AnnouncedRetry(
    total=5,
    connect=2,
    other=1,
    backoff_factor=2,
    status_forcelist=PASSING_STATUSES,
    raise_on_status=False,
)


def transfer(url: str, part: Path, resume: bool) -> None:
    """Write the content of `url` to `part`. With `resume`, what `part` already holds is not requested again.

    urllib3 retries only until a response begins. A response that breaks off is counted here by the same policy, and
    the count starts again whenever the file gets further than before.
    """
    retry, most_bytes = RETRY, _size(part)
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=RETRY))
        # A range counts the bytes as they are sent, so the server must not compress them.
        session.headers.update({"User-Agent": user_agent(), "Accept-Encoding": "identity"})
        while True:
            try:
                return _request(session, url, part, start=_size(part) if resume else 0)
            except requests.RequestException as error:
                failure = TemporaryFailure if _size(part) else BadDownload  # The address has worked before.
                raise failure(f"failed ({type(error).__name__})") from None
            except HTTPError as error:
                if isinstance(error, DecodeError):  # The server compressed the file, so it cannot be resumed.
                    part.unlink()
                if _size(part) > most_bytes:
                    retry, most_bytes = RETRY, _size(part)
                try:
                    retry = retry.increment("GET", url, error=error)
                except MaxRetryError:
                    raise TemporaryFailure("kept breaking off") from None
                retry.sleep()


def _request(session: requests.Session, url: str, part: Path, start: int) -> None:
    headers = {"Range": f"bytes={start}-"} if start else {}
    with session.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        status = response.status_code
        if start and status == requests.codes.range_not_satisfiable:
            return  # Nothing is left to send. The checksum will show whether the file is complete.
        if not response.ok:
            failure = TemporaryFailure if status in PASSING_STATUSES else BadDownload
            raise failure(f"failed ({status} {response.reason})")
        if status != requests.codes.partial_content:
            start = 0  # The server sends the whole file.
        name = url.rpartition("/")[2]
        length = response.raw.length_remaining
        total = start + length if length else None
        # Some servers label a gzip file as gzip-encoded. Decoding it would change its checksum.
        chunks = response.raw.stream(CHUNK_BYTES, decode_content=not name.endswith((".gz", ".tgz")))
        progress = tqdm(desc=name, initial=start, total=total, unit="B", unit_scale=True, disable=None)
        with progress, part.open("ab" if start else "wb") as file:
            for chunk in chunks:
                file.write(chunk)
                progress.update(len(chunk))


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
