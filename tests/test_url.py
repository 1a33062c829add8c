import re

import pytest

from agentproto._shared.url import is_url


@pytest.mark.parametrize(
    ("host", "valid"),
    [
        ("xn--mgba3gch31f060k.é", True),
        ("نامه\u200cای.com", True),
        ("بَ\u200cب.com", True),  # A mark does not break the join.
        ("क्\u200dष.in", True),
        ("क्\u200cष.in", True),
        ("a\u200cb.com", False),
        ("a\u200db.com", False),
        ("ب\u200dب.com", False),
        ("ا\u200cب.com", False),  # Alef does not join to the next letter.
        ("ب\u200c.com", False),
        ("ب\u200cء.com", False),  # Hamza is non-joining.
        ("ب\u200c؟.com", False),
        ("\u200c", False),
        ("xn--ab-j1t.é", False),
    ],
    ids=ascii,
)
def test_a_joiner_is_allowed_only_where_it_changes_the_writing(host, valid):
    assert is_url(f"https://{host}/") == valid


@pytest.mark.parametrize("label", ["xn--", "xn--a", "XN--ab-j1t", "xn--%61", "xn--7ba"])
def test_only_an_ascii_host_needs_no_punycode(label):
    assert is_url(f"https://{label}.com/")
    for non_ascii_label in ("é", "%C3%A9", "ｃom", "c\xadom"):
        assert not is_url(f"https://{label}.{non_ascii_label}/")


VALID_URLS = """
    http://1.2.3.4. http://255.255.255.255 http://1.0xffffff http://4294967295 http://0x http://017
    http://. http://a.0xg http://[::1.2.3.4]:080 http://u:p@h: http:\\h FILE:a file:///a file://c|/x
    file://h/ x: x:// x://%zz x://é\x7f http://xn--9ca.é http://é。com http://אב http://א1
"""
INVALID_URLS = """
    http 1x:a http:// http://1.2.3.256 http://256.1 http://1.0x1000000 http://4294967296 http://08
    http://1.2.3.4.0 http://a.1 http://a.1. http://a:b:c http://[::1%25x] http://[::1 http://[1]
    file://[::1x file://a:1/ file://%zz x://@ x://a^b http://%zz http://\xad http://a\x7fb
    http://xn--é http://\u0301a http://a\u2028b http://a\ufffc http://%ff http://aא http://אa http://1א
"""


@pytest.mark.parametrize("url", VALID_URLS.split(), ids=ascii)
def test_valid(url):
    assert is_url(url)
    assert is_url(f"\0 {url[:1]}\t\r\n{url[1:]} \x1f")


@pytest.mark.parametrize("url", re.findall(r"[^ \n]+", INVALID_URLS), ids=ascii)
def test_invalid(url):
    assert not is_url(url)


def test_a_number_of_any_length():
    assert not is_url("http://" + "㉑" * 3000)


def test_a_port_of_any_length():
    assert is_url("http://h:" + "0" * 5000 + "65535")
    assert not is_url("http://h:65536")
    assert not is_url("http://h:" + "9" * 5000)
