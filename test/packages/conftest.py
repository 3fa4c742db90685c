import functools

import pytest

import installing


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """Installs by the route of that name, once, under a path with a space in it."""

    @functools.cache
    def by(route):
        return getattr(installing, route)(tmp_path_factory.mktemp(route) / "my tools")

    return by


@pytest.fixture(scope="session")
def sites(installed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sites")
    return installing.build(installed("tarball"), folder, "sites.cpp", "-O2", "-ldl")
