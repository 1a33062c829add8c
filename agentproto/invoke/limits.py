"""The size limits of one turn.

Blocks, deltas and values have their own limits, because small ones use far more memory than their
text does.
"""

from typing import Final

# Counts the JSON of each block in its start event, plus the text of the deltas.
MAX_TURN_CHARACTERS: Final = 32 * 2**20
MAX_TURN_BLOCKS: Final = 100_000
MAX_TURN_DELTAS: Final = 2**20
# Counts the JSON values in tool inputs and tool results.
MAX_TURN_VALUES: Final = 2**21
