import numpy as np
import pytest

from tinynesy import InputError
from tinynesy.sdk.tables.sequences import sequence_starts


def starts(*marks):
    return sequence_starts(np.array(marks), "row {}".format)


def test_another_spelling_of_a_name_does_not_start_afresh():
    assert starts("Café", "cafe\u0301", "CAFÉ ", "bar", "bar.", "\x1b[32mbar\x1b[0m") == (0, 3)


@pytest.mark.parametrize("marks", [("a", "", "b"), (1.0, np.nan, 2.0)])
def test_a_name_on_the_first_row_alone_is_refused(marks):
    with pytest.raises(InputError, match="row 1 is empty"):
        starts(*marks)


def test_sequences_that_are_mixed_are_refused():
    with pytest.raises(InputError, match="row 2: '1' comes back"):
        starts(1, 2, 1, 2)
