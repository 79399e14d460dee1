"""The programs that each release showed in its manual or exported still run. Never edit a frozen one."""

import pytest

from .programs import faults_of, frozen

pytestmark = pytest.mark.slow

PROGRAMS = frozen()


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_released_program_prints_what_it_did(name):
    assert faults_of(name, PROGRAMS[name]) == []
