"""Keys stay in the bucket, where each role reads only its own."""

import base64
import io
import re
import subprocess
import tarfile

import pytest

from .driver import TWO_BY_TWO, names

KEY = re.compile(r"BEGIN [A-Z ]*PRIVATE KEY-----(.*?)-----END", re.DOTALL)
CERTIFICATE = re.compile(r"-+BEGIN CERTIFICATE-+.*?-+END CERTIFICATE-+", re.DOTALL)
HALF_A_YEAR = 183 * 86400


def role_of(vm):
    found = re.search(r"-(tp|rp)-\d+-master|-proxy", vm.name)
    return "node" if not found else f"{found[1]}-master" if found[1] else "proxy"


def files_in(content):
    """(name, mode, text) of each file in a bundle; nothing for any other object."""
    try:
        with tarfile.open(fileobj=io.BytesIO(content)) as bundle:
            files = [member for member in bundle if member.isfile()]
            return [(f.name, f.mode, bundle.extractfile(f).read().decode("latin-1")) for f in files]
    except tarfile.ReadError:
        return []


def keys_in(text):
    """A piece of each private key that is in the text, plainly or under base64."""
    pieces = set()
    for body in KEY.findall(text.replace("\\n", "\n")):
        # The start of a key is the same for all keys of its kind.
        pieces.add("".join(body.split())[48:88])
    for run in re.findall(r"[A-Za-z0-9+/]{100,}={0,2}", text):
        if len(run) % 4 == 0:
            pieces |= keys_in(base64.b64decode(run).decode("latin-1"))
    return pieces


def readable_text(cloud, vm):
    readable = [c for key, c in cloud.objects("perf").items() if cloud.may(vm, "read", "perf", key)]
    files = [text for content in readable for _, _, text in files_in(content)]
    return "\n".join(files + [content.decode("latin-1") for content in readable])


@pytest.fixture
def cluster(operator):
    operator.edit(TWO_BY_TWO).up()
    return operator


def test_no_key_is_in_metadata_plans_output_or_api_calls(cloud, cluster):
    cluster.edit({"logLevel": 4})
    cluster.with_profile("plan", "--machines-only", "--out", "saved.plan")
    cluster.with_profile("plan", "--machines-only", "-o", "markdown")
    cluster.with_profile("render", "--out", "rendered")
    cluster.by_name("status", "-o", "json")
    secrets = set().union(*(keys_in(readable_text(cloud, vm)) for vm in cloud.vms()))
    assert len(secrets) > 10

    files = [cluster.folder / "saved.plan", *(cluster.folder / "rendered").rglob("*")]
    calls = [call.request for call in cloud.log if " object " not in (call.write or "")]
    places = {
        "output": cluster.said,
        "files": "\n".join(path.read_text("latin-1") for path in files if path.is_file()),
        "metadata": "\n".join(f"{vm.boot_script}\n{vm.metadata}" for vm in cloud.vms()),
        "calls": "\n".join(f"{call.target}\n{call.body.decode('latin-1')}" for call in calls),
    }
    for place, text in places.items():
        flat = "".join(text.replace("\\n", "").split())
        assert not {key for key in secrets if key in flat} | (secrets & keys_in(text)), place


def test_files_with_keys_are_private(cloud, cluster):
    cluster.by_name("kubeconfig", "tp-1")
    local = [path for path in cluster.home.rglob("*") if path.is_file()]
    files = [(str(path), path.stat().st_mode, path.read_text("latin-1")) for path in local]
    files += [file for content in cloud.objects("perf").values() for file in files_in(content)]
    modes = {name: mode & 0o777 for name, mode, text in files if keys_in(text)}
    assert len(modes) > 5
    assert modes == dict.fromkeys(modes, 0o600)


def test_a_role_reads_only_its_own_bundles_and_writes_only_its_reports(
    cloud, cluster, new_operator
):
    new_operator(cloud, "other").up()
    roles = {role_of(vm) for vm in cloud.vms()}
    assert len(roles) == 4
    keys = [*cloud.objects("perf"), "lock.json", *(f"reports/{role}/machine" for role in roles)]
    for vm in cloud.vms():
        role, is_ours = role_of(vm), vm.name.startswith("perf-") or "perf" in vm.identity
        for key in keys:
            own_report = key.startswith(f"reports/{role}/")
            assert cloud.may(vm, "write", "perf", key) == (is_ours and own_report), (vm.name, key)
            if not (is_ours and own_report):
                allowed = is_ours and key.startswith(("shared/", f"roles/{role}/"))
                assert cloud.may(vm, "read", "perf", key) == allowed, (vm.name, key)


def test_a_node_that_its_group_adds_months_later_holds_valid_credentials(cloud, cluster):
    (first, *_) = (name for name in names(cloud, "instance") if "/" in name)
    before = cloud.vms()
    cloud.advance(HALF_A_YEAR)
    cloud.remove("instance", first)
    cloud.settle()
    (late,) = (vm for vm in cloud.vms() if vm not in before)

    text = readable_text(cloud, late)
    certificates = set(CERTIFICATE.findall(text))
    assert certificates and not re.search(r"(?m)^\s*token:", text)
    for certificate in certificates:
        check = ["openssl", "x509", "-noout", "-checkend", str(HALF_A_YEAR)]
        assert subprocess.run(check, input=certificate, text=True, check=False).returncode == 0
