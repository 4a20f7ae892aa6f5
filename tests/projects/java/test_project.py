import shlex
import shutil
import subprocess
import sys

import pytest

from kitlock import ConflictError, Options, build, configure, environment
from kitlock.discovery.scan import discover
from kitlock.formats import bazelrc
from kitlock.planner import inventory
from tests import machines, source_trees
from tests.machines import put

OVERWRITING_SCRIPT = """\
export PYTHON_BIN_PATH=$(which python3) TF_CUDA_COMPUTE_CAPABILITIES="3.5,7.0"
bazel build --config=cuda
"""


def java_tree(root, tensorflow, module="tensorflow-core-api", java="1.8"):
    folder = root / "tensorflow-core" / module
    put(root / "pom.xml", f"<maven.compiler.source>{java}</maven.compiler.source>")
    put(folder / "WORKSPACE", f'http_archive(name = "org_tensorflow", strip_prefix = "tensorflow-{tensorflow}")')
    put(folder / "tensorflow.bazelrc", source_trees.HERMETIC_RC)
    return folder


@pytest.fixture
def tree(tmp_path):
    return tmp_path.resolve() / "it's $java"


def test_the_pasted_command_gets_the_plan_past_a_script_that_overwrites_it(tree, lab, on, tmp_path):
    module = java_tree(tree, "2.3.1")
    put(module / "build.sh", OVERWRITING_SCRIPT)
    machines.script(lab / "usr/bin/bazel-3.1.0", '[ "$1" = --version ] && echo bazel 3.1.0 || env')
    machines.script(tmp_path / "bin/mvn", f'echo "ARGUMENTS=$*"; sh {shlex.quote(str(module / "build.sh"))}')
    found = environment(tree, on(pins={"cuda": "10.2"}, gpu_arch="7.5"))
    output = subprocess.check_output(["sh", "-c", found.command], env={"PATH": f"{tmp_path}/bin:/usr/bin"}, text=True)
    seen = dict(line.split("=", 1) for line in output.splitlines())
    assert seen["ARGUMENTS"] == "install -Djavacpp.platform.extension=-gpu"
    assert (seen["TF_CUDA_COMPUTE_CAPABILITIES"], seen["USE_BAZEL_VERSION"]) == ("compute_75", "3.1.0")
    assert seen["CC"] == seen["GCC_HOST_COMPILER_PATH"] == str(lab / "usr/bin/gcc-8")
    assert seen["CUDNN_INSTALL_PATH"].endswith("cudnn-10.2-7.6.5.32") and seen["TMP"] == "/tmp"
    assert seen["PYTHON_BIN_PATH"] == str(found.plan.selected["python"].path)
    assert not (module / ".tf_configure.bazelrc").exists()


def test_a_missing_jdk_or_maven_stops_only_the_build(tree, on, lab):
    java_tree(tree, "2.10.1", java="11")
    warnings = environment(tree, on(cpu=True)).plan.warnings
    assert [warning.rule for warning in warnings].count("missing-install") == 2
    machines.jdk(lab / "usr/lib/jvm/8", "1.8.0")
    machines.maven(lab / "opt/maven", "3.9.6")
    with pytest.raises(ConflictError, match="no installed JDK works"):
        build(tree, on(cpu=True), dry_run=True)
    machines.jdk(lab / "usr/lib/jvm/17", "17.0.9")
    assert environment(tree, on(cpu=True)).variables["JAVA_HOME"] == str(lab / "usr/lib/jvm/17")


def test_1_x_builds_from_source_and_tells_bazel_of_the_gpu_itself(tree, on):
    module = java_tree(tree, "2.18.0", "tensorflow-core-native")
    put(module / ".tf_configure.bazelrc", "build --mine\n")
    options = on(pins={"cuda": "12.3"}, gpu_arch="8.6")
    assert configure(module, options).files[1] == module / ".tf_configure.bazelrc"
    assert (module / ".kitlock/earlier.tf_configure.bazelrc").read_text() == "build --mine\n"
    for arguments in ([], ["--config=cuda"]):
        seen = bazelrc.variables(
            bazelrc.resolve_options(bazelrc.read(module / "tensorflow.bazelrc", module), "linux", arguments)
        )
        assert seen["HERMETIC_CUDA_VERSION"].value == "12.3.0" and "LOCAL_CUDA_PATH" in seen
    assert "holds other choices" in environment(module, on(cpu=True)).plan.warnings[-1].message
    command = environment(module, on(locked=True)).command
    assert "mvn install -Pnative-build" in command and "-Dbazel.build.flags=--config=cuda " in command


def test_build_runs_the_preflight_and_then_maven(tree, tmp_path):
    module = java_tree(tree, "2.18.0", "tensorflow-core-native")
    put(module / "tensorflow.bazelrc")
    maven = machines.maven(tmp_path / "tools/maven", "3.9.6")
    jar = "tensorflow-core/tensorflow-core-native/target/native-1.1-linux-x86_64.jar"
    machines.script(maven, f'[ "$1" = --version ] || {{ mkdir -p $(dirname {jar}); echo "$@" > {jar}; }}')
    machines.script(machines.jdk(tmp_path / "tools/jdk", "17.0.9"), "true")
    environ = {"PATH": f"{maven.parent}:/usr/bin:/bin", "JAVA_HOME": str(tmp_path / "tools/jdk")}
    environ |= {"MAVEN_HOME": str(maven.parents[1])}
    bazel = machines.bazel(tmp_path / "bazel", "6.5.0")
    pins = {"python": sys.executable, "gcc": shutil.which("gcc"), "bazel": bazel}
    result = build(tree, Options(pins=pins, cpu=True, environ=environ), arguments=["-DskipTests"])
    assert result.artifacts == (tree / jar,) and (tree / jar).read_text().endswith("-DskipTests\n")
    assert "preflight, Maven: ok" in result.log.read_text()


@pytest.mark.parametrize(
    ("active", "chosen", "reason"),
    [
        ("11", "11", "it is the first java on PATH"),
        ("25", "17", "a tested version"),
        (None, "17", "a tested version"),
    ],
)
def test_the_jdk_is_the_active_one_unless_it_is_newer_than_the_project_knows(
    tree, lab, on, monkeypatch, active, chosen, reason
):
    java_tree(tree, "2.18.0", "tensorflow-core-native", java="11")
    for major in ("11", "17", "25"):
        machines.jdk(lab / "usr/lib/jvm" / major, f"{major}.0.1")
    # Under a root, the environment is otherwise ignored.
    environ = {"PATH": f"{lab}/usr/lib/jvm/{active}/bin"}
    monkeypatch.setattr(inventory, "discover", lambda **given: discover(**{**given, "environ": environ}))
    plan = environment(tree, on(cpu=True)).plan
    assert (str(plan.selected["jdk"].version), plan.reasons["jdk"]) == (f"{chosen}.0.1", reason)


def test_offline_reaches_the_bazel_that_maven_starts(tree, on):
    java_tree(tree, "2.10.1")
    command = environment(tree, on(cpu=True, offline=True)).command
    assert " --offline" in command and "https_proxy=offline://" in command
