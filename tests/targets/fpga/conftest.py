import shutil

import pytest

from tests.support.projects import BIF, ON_PROCESSOR, PROJECT, write_pets
from tinynesy.sdk.build.builder import build
from tinynesy.sdk.build.folder import open_build


@pytest.fixture(scope="session")
def pets_project(tmp_path_factory):
    folder = write_pets(tmp_path_factory.mktemp("fpga") / "pets", PROJECT + ON_PROCESSOR)
    # No pet lives in the air, so that some evidence is impossible whatever the network sees.
    (folder / "pets.bif").write_text(
        BIF.replace("0.8, 0.15", "0.95, 0").replace("0.3, 0.6", "0.9, 0")
    )
    return folder


@pytest.fixture(scope="session")
def pets(pets_project):
    """A network, a likelihood in fabric and a posterior in C, built for the KV260."""
    return build(pets_project, "kv260", output=pets_project.parent / "a build")


@pytest.fixture
def copy_of_pets(pets, tmp_path):
    return open_build(shutil.copytree(pets.folder, tmp_path / "copy"))
