import pytest

from kitlock import Options, scan
from tests import machines
from tests.machines import put


@pytest.fixture
def site(root):
    machines.python(root / "usr")
    return machines.site_packages(root / "usr")


def read(root):
    (tensorflow,) = scan(Options(root=root)).of("tensorflow")
    return tensorflow


@pytest.mark.parametrize("abi", [0, 1])
def test_facts_come_from_the_files(root, site, abi):
    package = machines.tensorflow(site, "2.4.0rc1", cuda="11.0", abi=abi)
    library = package / "libtensorflow_framework.so.2"
    put(library, "_ZNSt7__cxx11_decoy\0" + library.read_text())
    found = read(root)
    assert (str(found.version), str(found.cuda_version), found.cxx11_abi) == ("2.4.0rc1", "11.0", abi)
    assert (found.main_file, [str(arch) for arch in found.gpu_archs]) == (library, ["3.5", "8.0"])


def test_cuda_config_serves_where_build_info_is_silent(root, site):
    package = machines.tensorflow(site, "2.22.0")
    put(package / "python/platform/build_info.py", "build_info = {'is_cuda_build': True}")
    config = '#define TF_CUDA_VERSION "12.5.1"\n#define TF_CUDA_COMPUTE_CAPABILITIES 60, 120\n'
    put(package / "include/third_party/gpus/cuda/cuda_config.h", config)
    found = read(root)
    assert (str(found.cuda_version), [str(arch) for arch in found.gpu_archs]) == ("12.5.1", ["6.0", "12.0"])


def test_the_two_package_layout_of_2_0(root, site):
    machines.tensorflow(site, "2.0.0").rename(site / "tensorflow_core")
    put(site / "tensorflow/__init__.py")
    put(site / "tensorflow_core/python/platform/build_info.py", "is_cuda_build = True\ncuda_version_number = '9.0'\n")
    found = read(root)
    assert (found.include_dir, str(found.cuda_version), found.usable) == (site / "tensorflow_core/include", "9.0", True)


def test_abseil_sets_the_oldest_compiler(root, site):
    package = machines.tensorflow(site, "2.22.0")
    put(package / "include/absl/base/policy_checks.h", '#error "This package requires GCC 10 or higher."\n')
    assert [(limit.subject, str(limit.accepts)) for limit in read(root).limits] == [("gcc", ">=10")]
