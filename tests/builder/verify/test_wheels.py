"""Small real wheels, imported by this Python. pip sees a local folder and no index."""

import os
import sys
import zipfile

import pip
import pytest

from kitlock import BuildError
from kitlock.builder.verify import wheels
from kitlock.builder.verify.wheels import verify_wheel
from kitlock.model.install import Host, Install
from kitlock.model.plan import Plan
from kitlock.model.profile import CpuTarget
from kitlock.model.version import Version
from kitlock.model.work import Wheel
from tests.machines import PROCESSOR, put, script

TENSORFLOW = """
import os, types
assert os.environ["CUDA_VISIBLE_DEVICES"] == "-1"
__version__ = "2.14.0"
test = types.SimpleNamespace(is_built_with_cuda=lambda: False)
"""


def make_wheel(folder, name, files, *, version="1.0", requires=(), tag="py3-none-any"):
    info = f"{name}-{version}.dist-info"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    members = {
        **files,
        f"{info}/METADATA": "\n".join([*lines, *(f"Requires-Dist: {text}" for text in requires), ""]),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{info}/RECORD": "",
    }
    folder.mkdir(exist_ok=True)
    path = folder / f"{name}-{version}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for member, text in members.items():
            archive.writestr(member, text)
    return path


def install(site, name, version, text=""):
    put(site / f"{name}-{version}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    return put(site / name / "__init__.py", f"__version__ = {version!r}\n{text}").parent


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def dist(tmp_path):
    return tmp_path / "dist"


@pytest.fixture
def site(tmp_path):
    """The user's packages."""
    (tmp_path / "site").mkdir()
    return tmp_path / "site"


@pytest.fixture
def index(tmp_path):
    (tmp_path / "index").mkdir()
    return tmp_path / "index"


@pytest.fixture
def python(tmp_path):
    """This Python, except that its virtual environments link to pip, since installing that takes seconds."""
    body = f"""
    [ "$1 $2" = "-m venv" ] || exec {sys.executable} "$@"
    {sys.executable} -m venv --without-pip "$3" && ln -s {pip.__path__[0]} "$3"/lib/*/site-packages/
    """
    return script(tmp_path / "python", body)


@pytest.fixture
def verify(tmp_path, python, dist, site, index):
    def run(*, offline=True, tensorflow=None, cpu_target=None, **asked):
        selected = {"python": Install(kind="python", version=Version.parse("3"), path=python)}
        if tensorflow:
            selected["tensorflow"] = Install(kind="tensorflow", version=Version.parse("2.15.1"), path=tensorflow)
        plan = Plan(host=Host(os="linux", machine=PROCESSOR), selected=selected, reasons={}, cpu_target=cpu_target)
        pip_settings = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(index), "PIP_TARGET": str(site)}
        environ = {**os.environ, **pip_settings, "PYTHONPATH": str(site)}
        before = contents(site)
        try:
            return verify_wheel(Wheel(folder=dist, **asked), plan, environ, tmp_path / "log", offline=offline)
        finally:
            assert contents(site) == before

    return run


def test_the_wheel_is_imported_and_not_the_installed_copy(verify, dist, site):
    install(site, "tensorflow", "2.0.0")
    install(site, "lent", "1.0")
    path = make_wheel(dist, "tensorflow", {"tensorflow/__init__.py": f"import lent{TENSORFLOW}"}, requires=["lent"])
    verification = verify(with_cuda=False, tensorflow=site / "tensorflow")
    assert (verification.artifact, verification.tensorflow_version, verification.warnings) == (path, "2.14.0", ())


def test_a_wheel_for_a_newer_processor_is_checked_but_not_imported(verify, dist):
    target = CpuTarget(("-march=x86-64-v4",), lacking=("avx512f",))
    dies = {"tensorflow/__init__.py": "import signal; signal.raise_signal(signal.SIGILL)"}
    path = make_wheel(dist, "tensorflow", dies)
    verification = verify(cpu_target=target)
    assert not verification.was_loaded and "was not loaded" in verification.warnings[0]
    path.rename(path.with_name("tensorflow-1.0-cp27-none-any.whl"))
    with pytest.raises(BuildError, match="does not suit"):
        verify(cpu_target=target)


def test_a_wheel_without_the_cuda_that_was_planned_fails(verify, dist):
    make_wheel(dist, "tensorflow", {"tensorflow/__init__.py": TENSORFLOW})
    with pytest.raises(BuildError, match="was built without CUDA"):
        verify(with_cuda=True)


def test_the_name_is_preferred_and_then_the_newest(verify, dist):
    names = (("my_op", "2.0"), ("my_op", "1.0"), ("other", "1.0"))
    paths = [make_wheel(dist, name, {"a.py": ""}, version=version) for name, version in names]
    for age, path in enumerate(paths):
        os.utime(path, (age, age))
    assert (verify(name="My-Op").artifact, verify().artifact) == (paths[1], paths[2])
    assert verify().tensorflow_version == ""


def test_no_wheel_is_an_error(verify, dist):
    with pytest.raises(BuildError, match=f"no wheel in {dist}"):
        verify()


def test_data_folders_and_pth_files_come_ahead_of_what_is_installed(verify, dist, site):
    install(site, "inner", "0.1", "raise ImportError('the installed one')")
    files = {
        "op-1.0.data/purelib/op/__init__.py": "import op.native, inner",
        "op-1.0.data/platlib/op/native.py": "",
        "op.pth": "more-code\n",
        "more-code/inner.py": "",
        "_stub.so": "",
    }
    path = make_wheel(dist, "op", files)
    assert verify().artifact == path


def test_a_module_that_only_the_environment_has_does_not_count(verify, dist, site):
    install(site, "op", "0.1")
    make_wheel(dist, "op", {"op/forgot_init.py": ""})
    with pytest.raises(BuildError, match=f"does not provide op: the import found another copy, in {site}"):
        verify()


@pytest.mark.parametrize("tag", ["cp27-cp27mu-any", "py2-none-any", "py3-none-win_amd64"])
def test_tags_must_suit_the_python(verify, dist, tag):
    make_wheel(dist, "op", {"op.py": ""}, tag=tag)
    with pytest.raises(BuildError, match="does not suit Python") as caught:
        verify()
    assert tag in caught.value.details


@pytest.mark.skipif(sys.platform != "linux", reason="the tag is for Linux")
def test_the_tags_of_a_native_build_suit(verify, dist):
    name = "cp{}{}".format(*sys.version_info)
    path = make_wheel(dist, "op", {"op.py": ""}, tag=f"{name}-{name}{sys.abiflags}-linux_{PROCESSOR}")
    assert verify().artifact == path


@pytest.mark.parametrize(
    "damage", [lambda data: data[:100], lambda data: data.replace(b"sound", b"wrong")], ids=["cut", "changed"]
)
def test_a_corrupt_wheel_is_an_error(verify, dist, damage):
    path = make_wheel(dist, "op", {"op.py": "# sound"})
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(BuildError, match="truncated or corrupt"):
        verify()


def test_a_wheel_past_a_size_limit_is_a_failed_build(verify, dist, monkeypatch):
    monkeypatch.setattr(wheels, "SIZE_LIMITS", wheels.SIZE_LIMITS._replace(members=2))
    make_wheel(dist, "op", {"op.py": ""})
    with pytest.raises(BuildError, match="more than the limit of 2 files"):
        verify()


def test_members_may_not_escape(verify, dist, tmp_path):
    for member in ("../outside.py", str(tmp_path / "outside.py")):
        make_wheel(dist, "op", {"op.py": "", member: ""})
        with pytest.raises(BuildError, match="escapes its folder"):
            verify()
    assert not (tmp_path / "outside.py").exists()


def test_an_empty_or_misnamed_wheel_is_an_error(verify, dist):
    path = make_wheel(dist, "op", {})
    with pytest.raises(BuildError, match="holds nothing to import"):
        verify()
    path.rename(dist / "op.whl")
    with pytest.raises(BuildError, match="is not named as a wheel"):
        verify()


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"op/__init__.py": "1 / 0"}, "ZeroDivisionError"),
        ({"op/__init__.py": "import op.left_out"}, "No module named 'op.left_out'"),
        ({"op/__init__.py": "import op.native", "op/native.so": "x"}, "native.so"),
        ({"op/__init__.py": "import os; os.kill(os.getpid(), 9)"}, "killed by signal 9"),
    ],
)
def test_the_wheels_own_fault_is_not_blamed_on_a_requirement(verify, dist, tmp_path, files, words):
    make_wheel(dist, "op", files, requires=["absent"])
    with pytest.raises(BuildError, match="does not import in Python") as caught:
        verify(offline=False)
    assert words in caught.value.details
    assert "-m venv" not in (tmp_path / "log").read_text()


def test_offline_the_unmet_requirements_are_named(verify, dist, site):
    install(site, "old", "1.0")
    requires = ["old>=2", "absent", "click", "optional; extra == 'more'", "enum34; python_version < '3'"]
    path = make_wheel(dist, "op", {"op.py": "import old; old.feature"}, requires=requires)
    with pytest.raises(BuildError, match=f"{path} was built, but cannot be verified") as caught:
        verify()
    assert str(caught.value).endswith("lacks old>=2 (found 1.0); absent (not installed)")


def test_online_a_temporary_environment_gets_the_requirements(verify, dist, site, index):
    install(site, "old", "1.0")
    make_wheel(index, "old", {"old.py": "feature = 1"}, version="2.0")
    make_wheel(dist, "op", {"op.py": "import old; old.feature"}, requires=["old>=2"])
    (warning,) = verify(offline=False).warnings
    assert warning.endswith("lacks old>=2 (found 1.0); the wheel was verified in a temporary environment")


def test_an_op_package_keeps_the_installed_tensorflow(verify, dist, site, index):
    tensorflow = install(site, "tensorflow", "2.15.1")
    install(site, "addons", "1.0", "raise ImportError('the installed one')")
    make_wheel(index, "tensorflow", {"tensorflow/__init__.py": "__version__ = '9'"}, version="9")
    make_wheel(index, "guard", {"guard.py": ""}, requires=["tensorflow"])
    make_wheel(dist, "addons", {"addons/__init__.py": "import guard"}, requires=["guard", "tensorflow>=9"])
    verification = verify(offline=False, tensorflow=tensorflow)
    assert verification.tensorflow_version == "2.15.1"
    assert "requires tensorflow>=9, but TensorFlow 2.15.1 is installed" in verification.warnings[0]


def test_a_requirement_that_would_replace_tensorflow_leaves_the_wheel_unverified(verify, dist, site, index):
    tensorflow = install(site, "tensorflow", "2.15.1")
    make_wheel(index, "tensorflow", {"tensorflow/__init__.py": ""}, version="9")
    make_wheel(index, "guard", {"guard.py": ""}, requires=["tensorflow>=9"])
    make_wheel(dist, "addons", {"addons.py": "import guard"}, requires=["guard"])
    with pytest.raises(
        BuildError, match=r"cannot be verified: .* guard \(not installed\), and pip could not"
    ) as caught:
        verify(offline=False, tensorflow=tensorflow)
    assert "conflicting dependencies" in caught.value.details


def test_an_op_package_needs_the_planned_tensorflow_to_import(verify, dist, site, tmp_path):
    make_wheel(dist, "addons", {"addons.py": ""})
    install(site, "tensorflow", "2.15.1")
    with pytest.raises(BuildError, match="the TensorFlow imported was"):
        verify(tensorflow=tmp_path / "elsewhere/tensorflow")
    with pytest.raises(BuildError, match=r"fails to import TensorFlow 2\.15\.1"):
        verify(tensorflow=install(site, "tensorflow", "2.15.1", "raise ImportError('broken')"))
