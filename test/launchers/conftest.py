import socket

import pytest


@pytest.fixture(scope="session", autouse=True)
def only_loopback():
    """Slurm listens on every address, and Ray asks cloud metadata servers whatever it is told."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("it needs a network with only loopback; scripts/test --launchers makes one")
