import pytest

from tests.support.projects import PROJECT, write_pets
from tinynesy import InputError, load_stack


def edited(tmp_path, old, new):
    assert old in PROJECT
    return write_pets(tmp_path, PROJECT.replace(old, new))


def test_variables_that_nothing_feeds_are_outside_inputs(tmp_path):
    stack = load_stack(write_pets(tmp_path))
    assert [outside.name for outside in stack.outside_inputs] == ["wings", "home"]
    assert stack.classes == ("cat", "bird", "fish")


def test_a_feed_follows_the_networks_order_of_classes(tmp_path):
    stack = load_stack(edited(tmp_path, '["cat", "bird", "fish"]', '["fish", "cat", "bird"]'))
    assert stack.wiring.feeds[0].states == (2, 0, 1)
    assert stack.queries["class"].labels == ("fish", "cat", "bird")


def test_a_project_saved_on_windows_is_the_same_project(tmp_path):
    clean = load_stack(write_pets(tmp_path / "a")).project.model_dump()
    folder = write_pets(tmp_path / "b")
    (folder / "nesy.toml").write_bytes(b"\xef\xbb\xbf" + PROJECT.replace("\n", "\r\n").encode())
    assert load_stack(folder).project.model_dump() == clean


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("classes =", "clases =", "unknown key 'networks.cnn.clases': did you mean 'classes'"),
        ("[[feeds]]", "[[feed]]", "did you mean 'feeds'"),
        ("threshold", "treshold", "did you mean 'threshold'"),
        (
            'variables = "Pet"',
            'variables = "Pets"',
            "no variable 'Pets'\n  hint: did you mean 'Pet'",
        ),
        ('variables = "Pet"', 'variables = "wings"', "names 1 variables or states for 3 values"),
        ('variables = "Pet"', 'variables = "Pet"\nnetwork = "cn"', "did you mean 'cnn'"),
        ('variables = "Pet"', 'variables = "Pet"\nthreshold = 0.5', "a threshold needs a Boolean"),
        ('variables = "Pet"', 'variables = "Pet"\noutput = 1', r"has 1 output"),
        ('"bird", "fish"]', '"bird"]', "has 2 classes, and its output tells 3 apart"),
        ('"bird", "fish"]', '"bird", "cat"]', "the name 'cat' is used 2 times"),
        ('"cnn.tflite"', '"cn.tflite"', "does not exist\n  hint: did you mean 'cnn.tflite'"),
        ('"cnn.tflite"', '"cnn.tflite"\nmean = [1, 2]', "2 values for 3 channels"),
        ('"cnn.tflite"', '"cnn.tflite"\nstd = 0', "greater than 0"),
        ('name = "pets"', 'inputs = ["Pet"]', "'Pet' is given a value twice"),
        ('name = "pets"', 'prediction = "clas"', "did you mean 'class'"),
        ('name = "pets"', "format_version = 2", "format version 2.*\n  hint: upgrade tinynesy"),
        ('name = "pets"', 'name = "pets', "not valid TOML.*line 1"),
        ('name = "pets"', 'evidence = {home = "sea"}', "'sea' is not a state of 'home'"),
        ('outcomes = "Pet"', "", "a posterior query needs 'outcomes'"),
        ('outcomes = "Pet"', 'outcomes = ["wings", "home=air"]\nexclusive = true', "at once"),
        ('circuit = "pets.bif"', "", "'feeds' needs a program or a circuit"),
        ('name = "pets"', "# " + "x" * (1 << 20), "the limit is 1 MiB"),
    ],
    ids=lambda value: value[:24],
)
def test_a_wrong_project_is_refused_with_the_cause(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        load_stack(edited(tmp_path, old, new))


def test_a_misspelt_bundled_model_suggests_the_right_one():
    with pytest.raises(InputError, match="did you mean 'cifar10'"):
        load_stack("cifar-10")
