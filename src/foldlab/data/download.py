"""Downloading one file: with retries, continuing a broken transfer, and appearing only when whole."""

import os
import threading
import time
from pathlib import Path

import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from foldlab import __version__
from foldlab.base.errors import UserError

RETRIES = 5
BACKOFF_SECONDS = 0.5
TIMEOUT_SECONDS = 60
_BROKEN_TRANSFER = (
    requests.exceptions.ChunkedEncodingError,
    requests.ConnectionError,
    requests.exceptions.ContentDecodingError,
)
_sessions = threading.local()


def download(url: str, path: Path) -> bool:
    """Fetch `url` to `path` unless that exists. False if the server has no such file."""
    if path.exists():
        return True
    partial, version = path.with_name(f".{path.name}.partial"), path.with_name(f".{path.name}.etag")
    for attempt in range(RETRIES + 1):
        with _request(url, partial, version) as response:
            if response.status_code in (404, 410) or (response.status_code == 403 and _is_missing_key(response)):
                return False
            if response.status_code == 416:  # The partial file is complete already, or stale.
                partial.unlink(missing_ok=True)
                continue
            if not response.ok or response.headers.get("Content-Type", "").startswith("text/html"):
                raise UserError(
                    f"{url} gave {'a web page, not the file' if response.ok else f'status {response.status_code}'}."
                )
            try:
                _receive(response, partial, version)
            except _BROKEN_TRANSFER:
                time.sleep(BACKOFF_SECONDS * attempt)
                continue
        partial.replace(path)
        version.unlink()
        return True
    raise UserError(f"The transfer of {url} broke {RETRIES + 1} times.")


def _is_missing_key(response: requests.Response) -> bool:
    """S3 answers so for a missing key in a bucket that cannot be listed."""
    return b"<Code>AccessDenied</Code>" in response.content


def _request(url: str, partial: Path, version: Path) -> requests.Response:
    if not hasattr(_sessions, "session"):
        retry = Retry(RETRIES, backoff_factor=BACKOFF_SECONDS, status_forcelist=(408, 429, 500, 502, 503, 504))
        _sessions.session = requests.Session()
        _sessions.session.headers["User-Agent"] = f"foldlab/{__version__}"
        for scheme in ("http://", "https://"):
            _sessions.session.mount(scheme, HTTPAdapter(max_retries=retry))
    headers = {}
    if partial.exists() and version.exists() and (etag := version.read_text()):
        # The server sends the rest only if the file is still the same one, and otherwise all of it.
        headers = {"Range": f"bytes={partial.stat().st_size}-", "If-Range": etag, "Accept-Encoding": "identity"}
    try:
        return _sessions.session.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS)
    except requests.RequestException as error:
        cause = getattr(error.args[0], "reason", error) if error.args else error
        raise UserError(f"{url} could not be fetched in {RETRIES + 1} attempts: {cause}.") from error


def _receive(response: requests.Response, partial: Path, version: Path) -> None:
    partial.parent.mkdir(parents=True, exist_ok=True)
    with partial.open("ab" if response.status_code == 206 else "wb") as stream:
        # Offsets in a compressed transfer are not the file's, so it cannot be continued.
        version.write_text("" if "Content-Encoding" in response.headers else response.headers.get("ETag", ""))
        for chunk in response.iter_content(1 << 16):
            stream.write(chunk)
        stream.flush()
        os.fsync(stream.fileno())
