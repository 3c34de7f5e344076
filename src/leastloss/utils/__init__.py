"""Small helpers with no knowledge of decisions: arrays, blocks, errors, messages, names and progress."""

from leastloss.utils.arrays import Flags, Floats, Ints, log_softmax, logsumexp, patterns, signed_sum, take_or_zero
from leastloss.utils.blocks import Additive, Blocks, LocalBlocks, add
from leastloss.utils.complaints import complaint
from leastloss.utils.errors import InputError, is_failed_write
from leastloss.utils.language import current_language, named_language, speaking
from leastloss.utils.messages import (
    Message,
    Template,
    as_place,
    counted,
    either,
    joined,
    listed,
    localised,
    quoted,
    suggestion,
    tr,
)
from leastloss.utils.names import find, key
from leastloss.utils.summary import Summary, as_html, as_text, displayed
