"""Keeps the secrets in a URL out of all that is shown or saved."""

import re
from collections.abc import Iterable

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]+:/"
# Users type a password as it is, with any character, so it reaches to the last @.
_LOGIN = re.compile(rf"({_SCHEME}/?)(.*)@", re.DOTALL)
# Cameras also take it in the query, or in the path.
_SECRET_TAIL = re.compile(r"[?#].*|(?:pass|pwd|token|secret|key)\w*=.*", re.IGNORECASE | re.DOTALL)


def is_url(text: str) -> bool:
    return bool(re.match(f"{_SCHEME}/", text))


def public_name(url: str) -> str:
    """Returns the URL's scheme, host and path, without its login or other secrets."""
    if login := _LOGIN.match(url):
        scheme, hidden = login.groups()
        if (tail := _SECRET_TAIL.search(hidden)) and "=" in tail[0]:
            return f"{scheme}…"  # the @ may end a login, or lie within a query's password
        if "/" not in hidden:
            url = scheme + url[login.end() :]
        elif ":" in hidden:  # a password with a slash, or a port and a path
            url = f"{scheme}…@{url[login.end() :]}"
    return _SECRET_TAIL.sub("", url)


def without_secrets(text: str, given: Iterable[str] = ()) -> str:
    """Removes the secrets from every URL in `text`, even if `Path` has merged its two slashes.

    In text a URL ends at a space, so a password with a space is found only through the `given`
    URLs.
    """
    for url in given:
        if (found := re.search(f"{_SCHEME}/(.*)@", url, re.DOTALL)) and re.search(r"\s", found[1]):
            text = text.replace(f"{found[1]}@", "")
    return re.sub(rf"{_SCHEME}\S*", lambda found: public_name(found[0]), text)
