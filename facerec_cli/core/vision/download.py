"""Fetch one file whose size and hash are known, or say truly why that failed."""

import hashlib
import os
import ssl
from urllib.parse import urlsplit

import requests
from requests import exceptions

from ..parallel.threads import Progress

TIMEOUT_SECONDS = 10
STEPS = 100  # of the progress bar


class DownloadError(Exception):
    """Its text is the host and the cause. It never holds a password that the address had."""


def fetch(url: str, size: int, sha256: str, progress: Progress) -> bytes:
    """Proxies come from the usual variables, and trusted certificates from SSL_CERT_FILE."""
    host = _host(url)
    trusted = os.environ.get("SSL_CERT_FILE") or True
    try:
        with requests.get(url, stream=True, timeout=TIMEOUT_SECONDS, verify=trusted) as response:
            if not response.ok:
                raise DownloadError(f"{host}: HTTP {response.status_code} {response.reason}")
            chunks = response.iter_content(size // STEPS + 1)
            content = bytearray()
            for chunk in progress(chunks, f"Downloading {size / 1e6:.1f} MB from {host}", STEPS):
                content += chunk
                if len(content) > size:
                    break
    except (OSError, ValueError) as error:
        raise DownloadError(f"{host}: {_cause(error)}") from error
    if hashlib.sha256(content).hexdigest() == sha256:
        return bytes(content)
    if "html" in response.headers.get("Content-Type", ""):
        raise DownloadError(f"{host}: it sent a web page, as a login or a filter does")
    wrong = f"it sent only {len(content):,} of {size:,} bytes" if len(content) < size else ""
    raise DownloadError(f"{host}: {wrong or 'the file has the wrong SHA-256 hash'}")


def _host(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname:
            return parts.hostname + (f":{parts.port}" if parts.port else "")
    except ValueError:
        pass
    shown = url.rpartition("@")[2]
    raise DownloadError(f"{shown} is not an address such as https://example.org/weights")


def _cause(error: BaseException) -> str:
    """The reason lies at the bottom of several layers of wrapping."""
    root = error
    while deeper := root.__cause__ or root.__context__:
        root = deeper
    if isinstance(root, ssl.SSLCertVerificationError):
        return f"{root.verify_message}; SSL_CERT_FILE can name a private authority"
    if isinstance(root, TimeoutError):
        reason = f"no answer for {TIMEOUT_SECONDS} seconds"
    elif isinstance(error, exceptions.ChunkedEncodingError):
        reason = "the connection broke off"
    elif isinstance(error, exceptions.InvalidURL):
        reason = "its address, or the proxy's, is malformed"
    else:
        reason = getattr(root, "strerror", None) or str(root)
    return f"the proxy failed: {reason}" if isinstance(error, exceptions.ProxyError) else reason
