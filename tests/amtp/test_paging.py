import json

import pytest

from agentproto import amtp

from .support import make_document

DIRECTIONS = [
    (amtp.next_page_url, "hasNextPage", "nextCursor", "endCursor", "nextUrl"),
    (amtp.previous_page_url, "hasPreviousPage", "previousCursor", "startCursor", "previousUrl"),
]


@pytest.mark.parametrize(("get_url", "flag", "cursor", "page_info_key", "url"), DIRECTIONS)
def test_finding_a_neighbour(get_url, flag, cursor, page_info_key, url):
    def get_adjacent_url(pagination, path="/s"):
        return get_url(make_document(path=path, pagination=pagination))

    info = {"hasNextPage": False, "hasPreviousPage": False, page_info_key: "e"}
    assert get_url(make_document()) is None
    assert get_adjacent_url({flag: True}) is None
    assert get_adjacent_url({flag: False, cursor: "c", url: "/u"}) is None
    assert get_adjacent_url({flag: True, "pageInfo": info}) is None
    assert get_adjacent_url({flag: False, "pageInfo": info | {flag: True}}) == "/s?cursor=e"
    assert get_adjacent_url({cursor: "c", url: "/u?q=1&cursor=c"}) == "/u?q=1&cursor=c"
    assert get_adjacent_url({"pageInfo": info | {flag: True}, cursor: "c"}) == "/s?cursor=c"
    assert get_adjacent_url({url: "/u"}) == "/u"
    path = "/s?cursor=1&q=a%20b+c&mycursor=2&%63ursor#top"
    assert (
        get_adjacent_url({cursor: "b+/2=&é"}, path)
        == "/s?q=a%20b+c&mycursor=2&cursor=b%2B%2F2%3D%26%C3%A9"
    )


@pytest.mark.parametrize(("get_url", "flag", "cursor", "page_info_key", "url"), DIRECTIONS)
def test_page_info_without_a_flag_keeps_the_stated_page(get_url, flag, cursor, page_info_key, url):
    def read_adjacent_url(pagination):
        block = json.dumps(pagination | {"pageInfo": {page_info_key: "e"}})
        return get_url(amtp.read_page(f"# T\n```amtp-pagination\n{block}\n```", "/s").document)

    assert read_adjacent_url({url: "/u"}) == "/u"
    assert read_adjacent_url({cursor: "c"}) == "/s?cursor=c"
    assert read_adjacent_url({url: "/u", flag: False}) is None
    assert read_adjacent_url({}) is None
