"""What a user could write against the first release still works."""

import re

import pytest

from .support.cli import PROFILES, RELEASED, Scaleout

pytestmark = pytest.mark.released


@pytest.fixture
def released(tmp_path):
    return Scaleout(tmp_path, RELEASED)


def paths(value, path=""):
    """Each field of a JSON document, with the type of its value."""
    if isinstance(value, dict):
        return {found for key, inner in value.items() for found in paths(inner, f"{path}.{key}")}
    if isinstance(value, list):
        return {found for inner in value for found in paths(inner, f"{path}[]")}
    return {(path, type(value).__name__)}


def test_every_command_and_flag(scaleout, released):
    commands = re.findall(r"^  ([a-z]+)  ", released("--help").stdout, re.MULTILINE)
    assert len(commands) > 15
    for command in commands:
        old, new = (
            set(re.findall(r"(?<= )--?[a-z][a-z-]*", binary("help", command).stdout))
            for binary in (released, scaleout)
        )
        assert old <= new, command


def test_every_profile_field(scaleout, released):
    old, new = (
        set(re.findall(r'^ +"\w+": \{', each("schema").stdout, re.MULTILINE))
        for each in (released, scaleout)
    )
    assert len(old) > 100 and old <= new


@pytest.mark.parametrize("profile", sorted(PROFILES.glob("*.yaml")), ids=lambda path: path.stem)
def test_every_field_and_step_of_a_plan(scaleout, released, profile):
    if released("plan", "--offline", "-f", profile, status=None).returncode == 2:
        pytest.skip("this profile is newer than that release")
    old, new = (
        each.json("plan", "--offline", "--check", "-f", profile, status=4)
        for each in (released, scaleout)
    )
    assert paths(old) <= paths(new)
    for field in ("partitions", "tenants", "totals"):
        assert old[field] == new[field]
    assert {step["kind"] for step in old["resources"]} <= {
        step["kind"] for step in new["resources"]
    }
