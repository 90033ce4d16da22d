import pytest
from numpy.testing import assert_allclose

from tests.support.bayes import bif_text, random_network
from tinynesy import load_circuit
from tinynesy.sdk.circuit.bayes import bif
from tinynesy.sdk.circuit.bayes.bif import read_bif
from tinynesy.sdk.support.errors import InputError, NesyWarning

BNLEARN = """network unknown {
}
variable rain {
  type discrete [ 2 ] { yes, no };
}
variable heat {
  type discrete [ 3 ] { low, mid, high };
}
variable wet {
  type discrete [ 2 ] { yes, no };
}
probability ( rain ) {
  table 0.2, 0.8;
}
probability ( heat ) {
  table 0.5, 0.3, 0.2;
}
probability ( wet | rain, heat ) {
  (yes, low) 0.9, 0.1;
  (no, low) 0.3, 0.7;
  (yes, mid) 0.8, 0.2;
  (no, mid) 0.05, 0.95;
  (yes, high) 0.6, 0.4;
  (no, high) 0.05, 0.95;
}
"""
JAVABAYES = """// Bayesian Network in the Interchange Format
network "Lawn" { //3 variables and 3 probability distributions
}
variable  "rain" { //2 values
\ttype discrete[2] {  "yes"  "no" };
\tproperty "position = (218, 195)" ;
\tproperty "source http://example.org/a;b {c}" ;
}
variable  "heat" { type discrete[3] {  "low"  "mid" "high" }; }
variable  "wet" { type discrete[2] {  "yes"  "no" }; }
/* The variable's own state
   changes slowest; { */
probability (  "wet"  "rain"  "heat" ) { //3 variable(s) and 12 values
\ttable
\t\t0.9 0.8 0.6 0.3 0.05 0.05
\t\t0.1 0.2 0.4 0.7 0.95 0.95 ;
}
probability (  "rain" ) { table 2e-1 .8 ; }
probability (  "heat" ) { default 0.5 0.3 0.2; }
"""
WET = [[0.9, 0.8, 0.6], [0.3, 0.05, 0.05]]


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "net.bif").write_bytes(text.encode())
        return read_bif(tmp_path / "net.bif")

    return read


@pytest.mark.parametrize(
    "text",
    [
        BNLEARN,
        JAVABAYES,
        "\ufeff" + BNLEARN.replace("\n", "\r\n"),
        BNLEARN.replace("\n", "").replace(", ", ",").replace(" ]", "]"),
        BNLEARN.replace("};", "};\n  property position = (1, 2) ;\n  property it's = None ;"),
        BNLEARN.replace("(no, mid) 0.05, 0.95;", "").replace("(no, high)", "default"),
        BNLEARN.replace("variable", "VARIABLE").replace("(yes, low)", "( Yes , LOW )"),
        BNLEARN.replace(";\n}", "\n};"),
        BNLEARN.replace("0.2, 0.8", "0.1999, 0.7996"),
    ],
)
def test_dialects_give_the_same_network(read, text):
    network = read(text)
    assert [variable.name for variable in network.variables] == ["rain", "heat", "wet"]
    assert network.variables[1].states == ("low", "mid", "high")
    rain, _, wet = network.conditionals
    assert wet.parents == (0, 1)
    assert_allclose(rain.table, [0.2, 0.8])
    assert_allclose(wet.table[..., 0], WET)


@pytest.mark.parametrize(
    "name", [">=7.5", "Asy/Patch", "0-3_days", "12+", "(0_5]", "très chaud", "property", '"a, b"']
)
def test_states_may_be_named_freely(read, name):
    network = read(BNLEARN.replace("low", name).replace("heat", "air température"))
    assert network.variables[1].name == "air température"
    assert network.variables[1].states[0] == name.strip('"')
    assert_allclose(network.conditionals[2].table[..., 0], WET)


@pytest.mark.parametrize("seed", range(3))
def test_a_generated_network_is_read_back_with_parents_first(read, seed):
    network = random_network(seed, max_states=4)
    seen = set()
    for conditional in read(bif_text(network)).conditionals:
        assert seen.issuperset(conditional.parents)
        seen.add(conditional.variable)
        assert_allclose(conditional.table, network.conditionals[conditional.variable].table)
    assert len(seen) == len(network.variables)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.3, 0.7", "0.3, 0.6", ":20: .* of 'wet' given rain=no, heat=low sum to 0.9, not 1"),
        ("0.2, 0.8", "0.2, 0.802", ":13: the probabilities of 'rain' sum to 1.002, not 1"),
        ("0.3, 0.7", "1.3, -0.3", ":20: 1.3 is not a probability"),
        ("0.3, 0.7", "nan, 0.7", ":20: nan is not a probability"),
        ("0.3, 0.7", "0,3, 0,7", ":20: 'wet' needs 2 probabilities here, not 4"),
        ("0.3, 0.7", "0.3, O.7", ":20: 'O.7' is not a number"),
        ("0.3, 0.7;", "0.3, 0.7", "(?s):20: .*semicolon"),
        ("(no, low)", "(no, lwo)", "(?s):20: 'lwo' is not a state of 'heat'.*mean 'low'"),
        ("(no, low)", "(yes, low)", ":20: 'wet' given rain=yes, heat=low is on line 19 too"),
        ("(no, low)", "(no)", ":20: this row names 1 states for 2 parents"),
        ("(no, low) 0.3, 0.7;", "", ":18: no probabilities for 'wet' given rain=no, heat=low"),
        ("| rain,", "| rian,", "(?s):18: unknown variable 'rian'.*mean 'rain'"),
        ("| rain,", "| wet,", ":18: 'wet' is its own parent, which is a cycle"),
        (
            "( rain ) {\n  table",
            "( rain | wet ) {\n default",
            ":18: the network has a cycle: rain -> wet -> rain",
        ),
        ("( heat )", "( rain )", ":15: 'rain' has a second probability block"),
        ("probability ( rain ) {\n  table 0.2, 0.8;\n}", "", ":3: 'rain' has no probability"),
        ("[ 3 ]", "[ 4 ]", ":7: 'heat' declares 4 states and lists 3"),
        ("low, mid, high }", "low, mid, low }", ":7: 'heat' lists the state 'low' twice"),
        ("discrete [ 3 ]", "continuous", ":7: 'heat' needs one statement of the form"),
        ("variable heat", "variable rain", ":6: 'rain' is declared twice"),
        ("variable heat", "varible heat", "(?s):6: unknown block.*mean 'variable'"),
        ("high };\n}", "high };", ":9: a block above this line is not closed"),
        ("0.95;\n}", "0.95;", ":18: this block is not closed"),
        ("unknown {\n", "unknown", ":1: this '}' closes nothing"),
        (BNLEARN, "", "declares no variable"),
        (BNLEARN, '<?xml version="1.0"?><BIF>', "is XML"),
    ],
)
def test_a_fault_is_reported_with_its_line(read, old, new, message):
    assert old in BNLEARN
    with pytest.raises(InputError, match=message):
        read(BNLEARN.replace(old, new))


def test_a_huge_table_is_refused_before_it_is_made(read):
    names = [f"v{index}" for index in range(40)]
    text = "".join(f"variable {name} {{ type discrete[2] {{a, b}}; }}\n" for name in names)
    with pytest.raises(InputError, match=":41: with 39 parents for 'v0', the treewidth is too"):
        read(text + f"probability ({' '.join(names)}) {{ default 0.5 0.5; }}")


def test_too_many_variables_or_states_are_refused(read, monkeypatch):
    states = ", ".join(f"s{index}" for index in range(128))
    with pytest.raises(InputError, match="from 1 to 127 named states"):
        read(f"variable a {{ type discrete [128] {{ {states} }}; }}")
    monkeypatch.setattr(bif, "MAX_VARIABLES", 2)
    with pytest.raises(InputError, match=":9: the limit is 2 variables"):
        read(BNLEARN)


def test_rounded_rows_are_normalised_with_a_warning(tmp_path):
    path = tmp_path / "rounded.bif"
    path.write_text(BNLEARN.replace("0.5, 0.3, 0.2", "0.33, 0.33, 0.33"))
    with pytest.warns(NesyWarning, match=r"rounded.bif:16: .*'heat' sum to 0.99.*normalised"):
        load_circuit(path)
    network = read_bif(path)
    assert_allclose(next(c.table for c in network.conditionals if c.variable == 1), [1 / 3] * 3)
    path.write_text(BNLEARN.replace("0.5, 0.3, 0.2", "0.333, 0.333, 0.323"))
    with pytest.raises(InputError, match=r"sum to 0\.989, not 1"):
        read_bif(path)


@pytest.mark.parametrize(
    "names", [("(0.0, 20.0]", "(20.0, 40.0]", "(40.0, inf)"), ("[0,5)", "t[5,9)", "9")]
)
def test_a_state_may_be_an_interval_with_a_comma(tmp_path, names):
    text = BNLEARN
    for old, new in zip(("low", "mid", "high"), names, strict=True):
        text = text.replace(old, new)
    (tmp_path / "bins.bif").write_text(text)
    network = read_bif(tmp_path / "bins.bif")
    assert network.variables[1].states == names
    assert_allclose(network.conditionals[-1].table[0, :, 0], [0.9, 0.8, 0.6])
