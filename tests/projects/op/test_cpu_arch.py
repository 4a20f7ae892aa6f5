from dataclasses import replace

import pytest

from kitlock import InputError, configure
from tests.stand_in import op


def test_a_name_that_the_compiler_does_not_know_is_refused_and_not_locked(folder_with, on_cpu):
    project = folder_with({"op.cc": op("A")})
    configure(project, replace(on_cpu, cpu_arch="native"))
    with pytest.raises(InputError, match="does not know the CPU architecture 'haswel'"):
        configure(project, replace(on_cpu, cpu_arch="haswel"))
    assert configure(project, on_cpu).plan.cpu_arch == "native"
