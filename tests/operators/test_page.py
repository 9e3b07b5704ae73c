"""The operator page of the docs lists what the command does."""

from operator_table import PAGE, current_page
from support import ETCH


def test_table_is_up_to_date():
    assert PAGE.read_text() == current_page(ETCH), "run ./dev format"
