"""Format untrusted text for a terminal or an HTML page, so that it stays plain text."""

import re
lazy from pathlib import Path

lazy import jinja2

_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NAMED = {"\n": r"\n", "\r": r"\r", "\t": r"\t"}


def _escape(match: re.Match[str]) -> str:
    """Return a character's named escape, or else its bytes in hexadecimal."""
    raw = match[0].encode(
        "utf-8", "surrogateescape" if "\udc80" <= match[0] <= "\udcff" else "surrogatepass"
    )
    return _NAMED.get(match[0]) or "".join(f"\\x{byte:02x}" for byte in raw)


def printable(text: str) -> str:
    """Escape control characters and bytes that are not UTF-8, in the way `printf %b` reads."""
    return _UNSAFE.sub(_escape, text)


def format_time(seconds: float) -> str:
    """Format a time in a video as minutes and seconds."""
    minutes, rest = divmod(round(seconds, 1), 60)
    return f"{minutes:.0f}:{rest:04.1f}"


def render_template(template: str, **values: object) -> str:
    """Render the template file of this name in this package, escaping the `values`."""
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    source = Path(__file__).with_name(template).read_text("utf-8")
    return environment.from_string(source).render(values)
