"""A pytest plugin for the acceptance checks, which take Trino for ready once it lists schemas.

Its scheduler learns of its own node later, through two caches of 5 seconds each. Until then a scan fails.
"""

import time

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef):
    servers = yield
    if fixturedef.argname == "servers":
        time.sleep(20)
    return servers
