import sys
from pathlib import Path

from kitlock import Options, scan
from kitlock.discovery.python import active_python
from tests import machines
from tests.machines import link, put, script


def test_a_virtual_environment_is_an_install_of_its_own(root):
    machines.environment(root / "usr", "2.4.0")
    for name, sees_base in (("closed", "false"), ("open", "true")):
        venv = root / "home/ada/.virtualenvs" / name
        put(venv / "pyvenv.cfg", f"home = /usr/bin\ninclude-system-site-packages = {sees_base}\nversion = 3.11.7\n")
        link(venv / "bin/python", "/usr/bin/python3.11")
        link(venv / "bin/python3", "python")
    inventory = scan(Options(root=root))
    assert {each.prefix.name: bool(each.tensorflow) for each in inventory.of("python")} == {
        "usr": True,
        "closed": False,
        "open": True,
    }
    assert len(inventory.of("tensorflow")) == 1


def test_a_named_shim_is_asked_and_sees_pythonpath(tmp_path):
    package = machines.tensorflow(tmp_path / "elsewhere", "2.15.1")
    shim = script(tmp_path / "shims/python", f'exec "{sys.executable}" "$@"')
    inventory = scan(Options(pins={"python": shim}, environ={"PYTHONPATH": str(package.parent)}))
    (python,) = (each for each in inventory.of("python") if shim in each.aliases)
    assert (python.version.parts, python.tensorflow) == (sys.version_info[:3], package.resolve())


def test_the_active_python_is_not_kitlocks_own(tmp_path):
    users = machines.python(tmp_path).with_name("python")
    assert active_python({"PATH": f"{Path(sys.executable).parent}:{users.parent}"}) == users
    assert active_python({"VIRTUAL_ENV": str(tmp_path), "PATH": "/usr/bin"}) == users
    assert active_python({}) is None
