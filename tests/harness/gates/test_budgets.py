from pathlib import Path

import pytest

from tinynesy.harness.gates.budgets import read_budgets, unknown_boards
from tinynesy.harness.gates.metrics import Metrics, shortfalls
from tinynesy.harness.results import Limit
from tinynesy.sdk.build.registry import all_boards, find_board
from tinynesy.sdk.support.errors import InputError


def budgets(table, board="atom-m5"):
    return read_budgets(table, find_board(board), Path("nesy.toml"))


@pytest.mark.parametrize(
    ("key", "written", "value"),
    [
        ("max_flash", "256 KiB", 262_144),
        ("max_flash", "1.5mb", 1_500_000),
        ("max_flash", 1000, 1000),
        ("min_accuracy", "84.5 %", 0.845),
        ("min_accuracy", 1, 1),
        ("max_instructions", 2e7, 20_000_000),
    ],
)
def test_a_limit_is_read_as_people_write_it(key, written, value):
    assert budgets({key: written}).limits() == {key[4:]: Limit(**{key[:3]: value})}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"max_flsh": 1}, "unknown key 'budgets.max_flsh': did you mean 'max_flash'"),
        ({"accuracy": 0.8}, "did you mean 'min_accuracy'"),
        ({"boards": {"kv260": {"lut": 1}}}, "'budgets.boards.kv260.lut': did you mean 'max_lut'"),
        ({"min_accuracy": 84}, 'write a fraction, or "84%" in quotes'),
        ({"min_accuracy": "84,5%"}, "write a percentage like"),
        ({"min_accuracy": "120%"}, "less than or equal to 1"),
        ({"max_flash": "1,5 MB"}, "write a size like"),
        ({"max_flash": "50%"}, "write a size like"),
        ({"max_ram": True}, "a number is needed"),
        ({"max_lut": -1}, "greater than or equal to 0"),
        ({"max_error": float("nan")}, "finite"),
        ({"metrics": {"x": {}}}, "give 'min' or 'max'"),
        ({"metrics": {"x": {"min": 2, "max": 1}}}, "'min' is above 'max'"),
    ],
)
def test_a_wrong_budget_is_refused_with_the_cause(table, message):
    with pytest.raises(InputError, match=message):
        budgets(table)


def test_a_boards_budgets_override_only_the_keys_that_they_give():
    table = {
        "max_ram": 10,
        "tolerance": "2%",
        "metrics": {"flash": {"max": 20}, "mine": {"min": 1}},
        "boards": {"Atom-M5": {"max_flash": 30}},
    }
    assert budgets(table).limits() == {
        "ram": Limit(max=10),
        "flash": Limit(max=30),
        "mine": Limit(min=1),
    }
    assert budgets(table).tolerances().relative == 0.02
    assert budgets(table, "kv260").limits()["flash"] == Limit(max=20)


@pytest.mark.parametrize(
    ("board", "limit"),
    [
        ({}, Limit(min=0.95, max=0.999)),
        ({"min_accuracy": 0.5}, Limit(min=0.5, max=0.999)),
        ({"metrics": {"accuracy": {"min": 0.5}}}, Limit(min=0.5, max=0.999)),
        ({"metrics": {"accuracy": {"max": 1}}}, Limit(min=0.95, max=1)),
        ({"min_accuracy": 0.7, "metrics": {"accuracy": {"min": 0.6}}}, Limit(min=0.7, max=0.999)),
    ],
)
def test_limits_on_one_metric_add_up_and_a_board_replaces_only_its_own_bound(board, limit):
    table = {"min_accuracy": 0.95, "metrics": {"accuracy": {"min": 0.9, "max": 0.999}}}
    assert budgets(table | {"boards": {"atom-m5": board}}).limits() == {"accuracy": limit}


def test_a_board_has_the_last_word_over_its_family():
    table = {"boards": {"atom-m5": {"max_ram": 1}, "esp32": {"max_ram": 2}}}
    limits = [budgets(table, board).limits() for board in ("atom-m5", "atom-s3", "host")]
    assert limits == [{"ram": Limit(max=1)}, {"ram": Limit(max=2)}, {}]


def test_a_key_holds_for_the_rules_answers_too_unless_they_have_their_own():
    table = {"min_accuracy": 0.8, "max_delay_ms": 10, "max_corrected_delay_ms": 900, "max_ram": 1}
    assert budgets(table).limits(corrected=True) == {
        "accuracy": Limit(min=0.8),
        "corrected_accuracy": Limit(min=0.8),
        "delay_ms": Limit(max=10),
        "corrected_delay_ms": Limit(max=900),
        "ram": Limit(max=1),
    }


def test_a_misspelt_board_is_pointed_out():
    Path("boards").mkdir()
    Path("boards/mine.toml").touch()
    table = {"boards": {"atom_m5": {}, "Mine": {}, "kv260": {}, "esp32": {}}}
    unknown = unknown_boards(table, all_boards(), Path("nesy.toml"))
    assert unknown == {"atom_m5": "did you mean 'atom-m5'?"}


def test_a_figure_at_its_limit_passes_and_one_byte_more_fails():
    limits = budgets({"max_flash": "1 KiB", "max_ram": "1 KiB"}).limits()
    metrics = Metrics(limits, lambda: "emulator")
    metrics.record("flash", 1024, "bytes")
    metrics.record("ram", 1025, "bytes")
    assert shortfalls(metrics.recorded) == ["ram is 1,025 bytes; the budget is at most 1,024 bytes"]


def test_a_figure_needs_an_origin_a_value_and_a_name_of_its_own():
    metrics = Metrics({}, lambda: None)
    with pytest.raises(InputError, match="has no origin"):
        metrics.record("x", 1)
    with pytest.raises(InputError, match="finite"):
        metrics.record("x", float("nan"), origin="host")
    metrics.record("x", 1, origin="host")
    with pytest.raises(InputError, match="recorded twice"):
        metrics.record("x", 2, origin="host")
