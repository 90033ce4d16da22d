"""A program cannot run code, or take more time or memory than stated."""

import pytest

from tests.support.programs import grid
from tinynesy.sdk.errors import InputError
from tinynesy.sdk.logic import compiler, gringo, sdd
from tinynesy.sdk.logic.api import Program

ENDLESS = "d(1).\nn(0).\nn(X+1) :- n(X)."


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#script (python)\nx = 1\n#end.", "#script is refused"),
        ("#python\nx = 1\n#end.", "#python is refused"),
        ("#include <incmode>.", "only a file can be included"),
        ('#include "script.lp".', r"script.lp:1:1: #script is refused"),
        ("p(@f(1)).", "@f is refused"),
    ],
)
def test_code_is_refused(tmp_path, text, message):
    (tmp_path / "script.lp").write_text("#script (lua)\nx = 1\n#end.")
    (tmp_path / "main.lp").write_text(text)
    with pytest.raises(InputError, match=message):
        Program.read(tmp_path / "main.lp").query()


def test_included_files_are_read_once_and_written_out_by_fit(tmp_path):
    (tmp_path / "main.lp").write_text('#include "facts.lp".\nb :- a.\n')
    (tmp_path / "facts.lp").write_text('#include "main.lp".\n?::a. % A comment')
    fitted = Program.read(tmp_path / "main.lp").fit([{"b": 1}, {"b": 0}])
    assert Program(fitted.text).query("b") == pytest.approx({"b": 0.5})


def test_endless_grounding_is_refused_with_the_rule_at_fault(monkeypatch):
    monkeypatch.setattr(gringo, "MAX_GROUND_RULES", 5000)
    with pytest.raises(InputError, match="more than 5,000 rules") as error:
        Program(ENDLESS).query()
    assert error.value.details == ("program.lp:3:1: n(X+1) :- n(X).",)


def test_grounding_that_yields_nothing_is_stopped_by_the_clock(monkeypatch):
    monkeypatch.setenv("NESY_LOGIC_SECONDS", "0.5")
    with pytest.raises(InputError, match=r"grounding needs more than 0\.5 s") as error:
        Program("d(1..2000).\np :- d(A), d(B), d(C), A*A + B*B + C*C = 0.").query()
    assert error.value.details[0].startswith("program.lp:2:1")


def test_compiling_is_stopped_at_the_memory_limit(monkeypatch):
    monkeypatch.setenv("NESY_LOGIC_MEMORY_MIB", "60")
    with pytest.raises(InputError, match=r"compiling needs more than 60 MiB(.|\n)*path\(X,Y\) :-"):
        Program(grid(18, 18)).query()


def test_compiling_is_stopped_at_the_node_limit(monkeypatch):
    for module in (compiler, sdd):
        monkeypatch.setattr(module, "MAX_NODES", 500)
    with pytest.raises(InputError, match="more than 500 SDD nodes"):
        Program(grid(7, 8)).query()


def test_a_block_with_too_many_stable_models_is_refused_by_name():
    with pytest.raises(InputError, match="more than 250,000 stable models") as error:
        Program("0.5::b.\n{ a(1..40) } 39.").query("a(1)")
    assert error.value.details == ("program.lp:2:1: { a(1..40) } 39.",)


def test_nesting_is_limited():
    assert Program("p(" + "f(" * 99 + "1" + ")" * 100 + ".").query().popitem()[1] == 1
    with pytest.raises(InputError, match="nested more than 100 deep"):
        Program("p(" + "f(" * 100 + "1" + ")" * 101 + ".").query()


@pytest.mark.parametrize("method", ["query", "bounds", "most_probable"])
def test_impossible_evidence_is_an_error_that_lists_it(method):
    program = Program("0.5::a. b :- a. evidence(b, false).")
    with pytest.raises(InputError, match=r"evidence is impossible(.|\n)*1:17: b is false"):
        getattr(program, method)(evidence={"a": True})
