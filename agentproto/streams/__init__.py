"""Sequences of V6 events: log reading, order checking, transcripts and the turn writer."""

from .log import InvalidLine, LogLine, LogReader, ValidLine, aread_log, read_log
from .order import StreamChecker, StreamFault, check_stream

# A program that only reads and checks logs does not pay for these imports.
lazy from .calls import CallFault, check_configuration, check_steering_input, check_turn_input
lazy from .sender import StreamOrderError
lazy from .snapshots import ItemFields
lazy from .text import Cuts, chunk_agent_canonical_text, fit_text
lazy from .transcript import Transcript, TranscriptItem, TranscriptTurn
lazy from .writer import TurnWriter

__all__ = [
    "CallFault", "Cuts", "InvalidLine", "ItemFields", "LogLine", "LogReader", "StreamChecker",
    "StreamFault", "StreamOrderError", "Transcript", "TranscriptItem", "TranscriptTurn",
    "TurnWriter", "ValidLine", "aread_log", "check_configuration", "check_steering_input",
    "check_stream", "check_turn_input", "chunk_agent_canonical_text", "fit_text", "read_log",
]  # fmt: skip
