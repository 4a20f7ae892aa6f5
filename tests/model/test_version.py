import pytest

from kitlock import InputError
from kitlock.model.version import Version, VersionRange


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("11.4.0-1ubuntu1", (11, 4, 0)),
        ("18.0.0git", (18, 0, 0)),
        ("7.0.0-pre.20230917.3", (7, 0, 0)),
        ("535.104.05", (535, 104, 5)),
        ("2.15.0.post1", (2, 15, 0)),
    ],
)
def test_vendor_spellings_keep_their_text(text, parts):
    version = Version.parse(text)
    assert (version.parts, str(version)) == (parts, text)


@pytest.mark.parametrize(
    ("versions", "inside", "outside"),
    [
        ("9.1", "9.1.85", "9.10.2"),
        ("12.*", "12.9.86", "13.0"),
        ("<=12", "12.4.0", "13.1"),
        (">12.2", "12.3", "12.2.140"),
        (">= 11.2, <12", "11.8.89", "12.0"),
        ("11.2-11.8", "11.8.89", "11.1"),
        ("~=3.7.2", "3.7.9", "3.8.0"),
        ("2.7|3.5-3.7", "2.7.18", "3.4"),
        ("7.6.5.32", "7.6.5", "7.6.4"),
        ("!=10.3", "10.2.0", "10.3.0"),
    ],
)
def test_ranges_compare_by_whole_parts(versions, inside, outside):
    assert Version.parse(inside) in VersionRange.parse(versions)
    assert Version.parse(outside) not in VersionRange.parse(versions)


@pytest.mark.parametrize("text", ["", "twelve", ">=", "12..", "12,", "1" * 50, "12 13"])
def test_nonsense_is_no_range(text):
    with pytest.raises(InputError, match="not a version or a range"):
        VersionRange.parse(text)
