"""Splitting a file into JSON records: lines, the items of an array, or indented objects."""

import json
import re
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice, repeat
from typing import Any, BinaryIO, Final, cast

from ..events import AgentEvent
from ..kit import AgentProtocolValidationError, ValidationIssue
from ..kit.internal import (
    MAX_CHARACTERS,
    MAX_DEPTH,
    MAX_TEXT_DEPTH,
    MAX_VALUES,
    IssueCode,
    check_value_count,
    decode_json,
    exceeds_depth,
)
from ..streams.lines import split_lines
from ..streams.log import MAX_LINE_LENGTH, InvalidLine, LogLine, parse_record, read_log
from .findings import Finding, make_findings

_MAX_LOOKAHEAD_LINES: Final = 100
# A UTF-16 or UTF-32 byte order mark, or ASCII characters separated by NULs. A longer run of NULs
# does not match, because that is padding left by a crash.
_WIDE_ENCODING_PATTERN: Final = rb"\xff\xfe|\0{0,2}\xfe\xff|\0{0,3}[\t-~]\0{1,3}[\t-~](?:\0|\Z)"


class RecordReader:
    """A single-use reader of the records in `source`.

    JSON Lines are streamed, and the other layouts are read into memory. With `split_arrays`, each
    item of a top-level array is a record.
    """

    def __init__(self, source: BinaryIO, *, split_arrays: bool = True) -> None:
        # Whether the file is one indented object, which is a single message rather than a log.
        self.is_single_object = False
        self._source = source
        self._split_arrays = split_arrays
        self._is_json_lines = False
        self._file_error: InvalidLine | None = None
        # The first line of each record that is split but not yet parsed. Unused for JSON Lines.
        self._record_line_numbers: deque[int] = deque()

    def parse(self, target_type: Any) -> Iterator[LogLine[Any]]:
        """Yield each record parsed as `target_type`, then any error of the file as a whole."""
        raw_records = self.read_raw()
        if self._is_json_lines:
            yield from read_log(raw_records, target_type)
        else:
            for raw_record in raw_records:
                line_number = self._record_line_numbers.popleft()
                if target_type is AgentEvent and len(raw_record) > MAX_LINE_LENGTH:
                    message = f"expected an event of at most {MAX_LINE_LENGTH} bytes"
                    yield _make_invalid_line(line_number, "too_big", message)
                else:
                    yield parse_record(target_type, raw_record, line_number)
        if self._file_error is not None:
            yield self._file_error

    def get_file_findings(self) -> list[Finding]:
        """Return the error of the file as a whole, if one has been found so far."""
        return [] if self._file_error is None else make_findings(self._file_error)

    def read_raw(self) -> Iterator[bytes]:
        """Detect the file's layout now, and return an iterator over the bytes of each record."""
        line_number, first_line = _read_first_nonblank_line(self._source)
        if re.match(_WIDE_ENCODING_PATTERN, first_line):
            message = "the file is not UTF-8; save it as UTF-8, not UTF-16"
            self._set_file_error(line_number, "invalid_json", message)
            return iter(())
        if len(first_line) > MAX_CHARACTERS:
            message = f"expected a line of at most {MAX_CHARACTERS} bytes"
            self._set_file_error(line_number, "too_big", message)
            return iter(())

        leading_lines = [first_line]
        self._is_json_lines = _detect_json_lines(leading_lines, self._source)
        if self._is_json_lines:
            blank_lines = repeat(b"\n", line_number - 1)  # Keeps the line numbers correct.
            remaining_lines = cast("Iterator[bytes]", split_lines(self._source, MAX_CHARACTERS))
            return chain(blank_lines, leading_lines, remaining_lines)

        data = b"".join(leading_lines)
        data += self._source.read(MAX_CHARACTERS + 1 - len(data))
        raw_records = self._split_document(data, line_number)
        first_records = list(islice(raw_records, 2))
        starts_with_object = re.match(rb"[^\[{]*\{", first_line) is not None
        self.is_single_object = starts_with_object and len(first_records) == 1
        return chain(first_records, raw_records)

    def _split_document(self, data: bytes, first_line_number: int) -> Iterator[bytes]:
        """Yield the records of `data`, which starts at `first_line_number`, up to any error."""
        if len(data) > MAX_CHARACTERS:
            message = f"expected at most {MAX_CHARACTERS} bytes; JSON Lines may be of any length"
            self._set_file_error(first_line_number, "too_big", message)
            return
        data = data.removeprefix(BOM_UTF8)
        # In Latin-1, an index is a byte offset, and an invalid byte affects only its own record.
        text = data.decode("latin-1")
        try:
            check_value_count(text, MAX_VALUES)
            # Only the C stack limits the decoder's depth. The extra level is the array of records.
            if exceeds_depth(text, MAX_TEXT_DEPTH + 1):
                message = f"nested more than {MAX_DEPTH} levels deep"
                self._set_file_error(first_line_number, "custom", message)
                return
            line_number = first_line_number
            previous_start = 0
            for span in _find_record_spans(text, self._split_arrays):
                line_number += data.count(b"\n", previous_start, span.start)
                previous_start = span.start
                self._record_line_numbers.append(line_number)
                yield data[span]
        except AgentProtocolValidationError as error:
            message = f"{error.issues[0].message}; JSON Lines have no limit"
            self._set_file_error(first_line_number, "too_big", message)
        except json.JSONDecodeError as error:
            # `error.colno` counts bytes, and the reported column counts characters.
            line_prefix = data[error.pos + 1 - error.colno : error.pos].decode(errors="replace")
            message = f"not JSON: {error.msg.removesuffix(' at')} at column {len(line_prefix) + 1}"
            self._set_file_error(first_line_number + error.lineno - 1, "invalid_json", message)

    def _set_file_error(self, line_number: int, code: IssueCode, message: str) -> None:
        self._file_error = _make_invalid_line(line_number, code, message)


def read_single_record[T](source: BinaryIO, target_type: type[T]) -> LogLine[T]:
    """Parse all of `source` as one value of `target_type`."""
    return parse_record(target_type, source.read(MAX_CHARACTERS + 1), 1)


def _make_invalid_line(line_number: int, code: IssueCode, message: str) -> InvalidLine:
    return InvalidLine(line_number, (ValidationIssue(code, (), message),))


def _read_first_nonblank_line(source: BinaryIO) -> tuple[int, bytes]:
    """Return the number and bytes of the first line of `source` that is nonblank or too long."""
    line_number = 1
    line = source.readline(MAX_CHARACTERS + 1)
    while 0 < len(line) <= MAX_CHARACTERS and not line.removeprefix(BOM_UTF8).strip():
        line_number += 1
        line = source.readline(MAX_CHARACTERS + 1)
    return line_number, line


def _detect_json_lines(leading_lines: list[bytes], source: BinaryIO) -> bool:
    """Return whether the file is JSON Lines, rather than an array or multi-line values.

    `leading_lines` contains the first line. Each line read from `source` is appended to it.
    """
    first_line = leading_lines[0].removeprefix(BOM_UTF8).strip()
    opens_array = re.match(rb'\[\s*(?:$|[\[\]{"])', first_line) is not None
    if not opens_array and (not first_line.startswith(b"{") or _is_complete_json(first_line)):
        return True
    # The file may still be JSON Lines whose first line is corrupt. In that case, a line with a
    # complete object follows at a position where JSON allows no value.
    value_prefixes = (b"[", b":", b",") if opens_array else (b"[", b":")
    previous_line = first_line
    has_more_content = False
    remaining_bytes = MAX_CHARACTERS + 1 - len(leading_lines[0])
    while len(leading_lines) < _MAX_LOOKAHEAD_LINES:
        line = source.readline(remaining_bytes)
        if not line:
            break
        leading_lines.append(line)
        remaining_bytes -= len(line)
        expects_value = previous_line.endswith(value_prefixes)
        is_misplaced_object = line.startswith(b"{") and not expects_value
        if is_misplaced_object and remaining_bytes and _is_complete_json(line):
            return True
        if line.strip():
            previous_line = line.strip()
            has_more_content = True
    return not opens_array and not has_more_content


def _is_complete_json(line: bytes) -> bool:
    try:
        # Only the syntax matters: Latin-1 accepts every byte, and the hook discards each object.
        decode_json(line.decode("latin-1"), object_pairs_hook=len)
    except AgentProtocolValidationError:
        return False
    return True


def _find_record_spans(text: str, split_arrays: bool) -> Iterator[slice]:
    """Yield the span of each top-level value in `text` or, with `split_arrays`, of each item.

    Raise `json.JSONDecodeError` at the first syntax error.
    """
    # Only the spans are needed, so the hooks discard integers and objects.
    decoder = json.JSONDecoder(parse_int=len, object_hook=len)
    token_start_pattern = re.compile(r"[^ \t\r\n]|\Z")

    def skip_whitespace(start: int) -> int:
        return next(token_start_pattern.finditer(text, start)).start()

    position = skip_whitespace(0)
    while position < len(text):
        if not split_arrays or text[position] != "[":
            _, end = decoder.raw_decode(text, position)
            yield slice(position, end)
            position = skip_whitespace(end)
            continue
        position = skip_whitespace(position + 1)
        while not text.startswith("]", position):
            _, end = decoder.raw_decode(text, position)
            yield slice(position, end)
            position = skip_whitespace(end)
            if text.startswith(",", position):
                comma_position = position
                position = skip_whitespace(position + 1)
                if text.startswith("]", position):
                    raise json.JSONDecodeError("Illegal trailing comma", text, comma_position)
            elif not text.startswith("]", position):
                raise json.JSONDecodeError("Expecting ',' or ']'", text, position)
        position = skip_whitespace(position + 1)
