import re

import pytest

from kitlock.knowledge.libraries import library_builds, library_table
from kitlock.knowledge.releases import known_releases
from kitlock.model.version import Version


@pytest.mark.parametrize(("target", "first"), [("c", "1.5"), ("cc", "1.12"), ("lite", "1.11")])
def test_each_release_since_the_first_has_one_way_to_build_a_target(target, first):
    for release in known_releases()["tensorflow"]:
        rows = [row for row in library_builds(target) if row.applies(release, None)]
        assert len(rows) == (release >= Version.parse(first)), release


def test_a_rows_probe_and_library_are_in_the_package_of_its_label():
    for row in library_table().build:
        package = row.labels[0].removeprefix("//").partition(":")[0]
        assert row.probe.file == f"{package}/BUILD" and row.library.rpartition("/")[0] == package
        assert any(re.search(row.probe.pattern, f'name = "{label.partition(":")[2]}"') for label in row.labels)
