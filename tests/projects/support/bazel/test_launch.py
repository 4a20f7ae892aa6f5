import os
import subprocess
from pathlib import Path

from kitlock import Install, Plan
from kitlock.builder.workspace import write_files
from kitlock.model.install import Host
from kitlock.model.version import Version
from kitlock.projects.support.bazel.launch import Shims, output_root
from tests import machines


def plan_with(path, main_file=None):
    bazel = Install(kind="bazel", version=Version.parse("6.5.0"), path=path, main_file=main_file or path)
    return Plan(host=Host(os="linux", machine="x86_64"), selected={"bazel": bazel}, reasons={})


def run_shim(shims, *arguments):
    shim = shims.folder / "bazel"
    return subprocess.check_output(["sh", "-c", shims.files[shim], shim, *arguments], env={"A": "old"}, text=True)


def test_the_shim_restores_variables_and_passes_arguments_whole(tmp_path):
    bazel = machines.script(tmp_path / "it's/bazel", 'echo "$A,$USE_BAZEL_VERSION,$1"')
    assert run_shim(Shims.of(plan_with(bazel), {"A": "new value"}), "a b") == "new value,6.5.0,a b\n"


def test_cmake3_and_its_ctest_get_the_usual_names(tmp_path):
    cmake = Install(kind="cmake", version=Version.parse("3.17.5"), path=machines.cmake(tmp_path / "cmake3", "3.17.5"))
    machines.cmake(tmp_path / "ctest3", "3.17.5")
    shims = Shims.of(Plan(host=Host(os="linux", machine="x86_64"), selected={"cmake": cmake}, reasons={}))
    outputs = {path.name: subprocess.check_output(["sh", "-c", text], text=True) for path, text in shims.files.items()}
    assert outputs == {"cmake": "cmake3 version 3.17.5\n", "ctest": "ctest3 version 3.17.5\n"}


def test_condas_bazel_is_started_without_its_wrapper(tmp_path):
    for folder in ("share/bazel/install", "lib/jvm"):
        (tmp_path / folder).mkdir(parents=True)
    plan = plan_with(tmp_path / "bin/bazel", machines.script(tmp_path / "bin/bazel-real", 'echo "$JAVA_HOME $*"'))
    assert run_shim(Shims.of(plan), "build") == f"{tmp_path}/lib/jvm build\n"
    assert output_root(plan, {"HOME": "/home/a"}) == Path("/home/a/.cache/bazel")


def test_condas_bazel_runs_from_a_copy_of_its_install_base(tmp_path):
    prefix = tmp_path / "conda"
    label = machines.put(prefix / "share/bazel/install/0123/build-label.txt", "6.5.0")
    os.utime(label, (4_000_000_000,) * 2)  # Bazel takes any other date for a sign of damage.
    shims = Shims.of(plan_with(prefix / "bin/bazel", machines.script(prefix / "bin/bazel-real", 'echo "$1"')))
    write_files(shims.generated_files())
    copy = Path(run_shim(shims).strip().removeprefix("--install_base="))
    assert not copy.is_relative_to(prefix)
    assert (copy / "build-label.txt").stat().st_mtime == 4_000_000_000
    assert (copy / "../../../../lib").resolve() == prefix.resolve() / "lib"


def test_the_chosen_pythons_programs_are_found_last():
    environ = Shims(Path("/shims"), {}, python_folder=Path("/env/bin")).build_environ({"PATH": "/bin"})
    assert environ == {"PATH": "/shims:/bin:/env/bin", "PYTHONDONTWRITEBYTECODE": "1"}


def test_the_shims_lead_the_path_once():
    shims = Shims(Path("/shims"), {})
    assert shims.search_path({"PATH": "/bin:/shims"}) == "/shims:/bin"


def test_the_last_output_base_outranks_the_other_places():
    plan = plan_with(Path("/nowhere/bazel"))
    assert output_root(plan, {"HOME": "/home/a"}) == Path("/home/a/.cache/bazel")
    startup = ["--output_base=/first", "--output_base=/last", "--output_user_root=/root"]
    assert output_root(plan, {"TEST_TMPDIR": "/test"}, startup) == Path("/last")
