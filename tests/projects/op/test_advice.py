from pathlib import Path

from kitlock import Options, configure
from kitlock.projects.op.advice import slow_kernel_advice
from kitlock.projects.op.commands import Edge
from tests.machines import put


def test_a_slow_nvcc_gets_advice_once(workstation, project, tmp_path):
    plan = configure(project, Options(root=workstation, gpu_arch="7.5,8.6")).plan
    edges = [Edge("", "k.o", (), source=Path("k.cu"), parses_tensorflow=True)]
    put(tmp_path / ".ninja_log", "# ninja log v7\n1000\t30000\t1\tk.o\tab\n")
    assert slow_kernel_advice(edges, plan, tmp_path, tmp_path) == []

    put(tmp_path / ".ninja_log", "# ninja log v7\n1000\t64000\t1\tk.o\tab\n")
    (note,) = slow_kernel_advice(edges, plan, tmp_path, tmp_path)
    assert "63 s over k.cu" in note and "--cuda-compiler clang" in note and "fewer architectures" in note
    assert slow_kernel_advice(edges, plan, tmp_path, tmp_path) == []
