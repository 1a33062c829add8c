"""The URLs of the next and the previous page."""

from urllib.parse import quote, unquote

from .arguments import WireObject, ensure_model
from .documents import AMTPDocument


def next_page_url(document: AMTPDocument | WireObject) -> str | None:
    """Return the URL of the page after `document`, or None on the last page.

    The URL comes from the page, and may name any host. Raise `AMTPError` if `document` is invalid.
    """
    document = ensure_model(AMTPDocument, document)
    pagination = document.pagination
    if not pagination:
        return None
    page_info = pagination.page_info
    if (page_info or pagination).has_next_page is False:
        return None
    cursor = pagination.next_cursor or (page_info.end_cursor if page_info else None)
    return pagination.next_url or _build_cursor_url(document.path, cursor)


def previous_page_url(document: AMTPDocument | WireObject) -> str | None:
    """Return the URL of the page before `document`, or None on the first page.

    The result and the errors are as for `next_page_url`.
    """
    document = ensure_model(AMTPDocument, document)
    pagination = document.pagination
    if not pagination:
        return None
    page_info = pagination.page_info
    if (page_info or pagination).has_previous_page is False:
        return None
    cursor = pagination.previous_cursor or (page_info.start_cursor if page_info else None)
    return pagination.previous_url or _build_cursor_url(document.path, cursor)


def _build_cursor_url(url: str, cursor: str | None) -> str | None:
    """Return `url` with its `cursor` parameter replaced, or None if `cursor` is empty."""
    if not cursor:
        return None
    path, _, query = url.partition("#")[0].partition("?")
    # The other parameters are copied verbatim: decoding and encoding them could change them.
    parameters = [
        parameter
        for parameter in query.split("&")
        if parameter and unquote(parameter.partition("=")[0]) != "cursor"
    ]
    parameters.append("cursor=" + quote(cursor, safe="", errors="surrogatepass"))
    return f"{path}?{'&'.join(parameters)}"
