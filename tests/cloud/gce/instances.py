"""Disks, instances and instance templates."""

import re
from ipaddress import ip_address, ip_network

from ..model import Disk, Vm
from .catalog import CPUS, DISK_TYPES, GLOBAL, LINK, PROJECT, ZONAL, name_of, path_of
from .compute import Collection, check_fingerprint, check_labels
from .errors import Failed, Refused, not_ready, require


def metadata_of(instance):
    return {entry["key"]: entry.get("value", "") for entry in instance["metadata"].get("items", [])}


def check_metadata(metadata):
    entries = metadata.get("items", [])
    require(len({entry["key"] for entry in entries}) == len(entries), "Duplicate metadata keys.")
    for entry in entries:
        require(len(entry.get("value", "").encode()) <= 256 * 1024, "A metadata value is too long.")


def check_zonal_type(link, collection, known):
    expected = f"{ZONAL}/{collection}/{name_of(link)}"
    require(path_of(link) == expected, f"Invalid value '{link}'. The URL is malformed.")
    require(name_of(link) in known, f"'{name_of(link)}' does not exist in this zone.")
    return LINK + expected


def has_secure_boot(machine):
    return machine.get("shieldedInstanceConfig", {}).get("enableSecureBoot", False)


def check_constraints(enforced, instance):
    """Organization policies judge instances, those of a group too, but not templates."""
    violated = {
        "compute.vmExternalIpAccess": instance["networkInterfaces"][0].get("accessConfigs"),
        "compute.requireShieldedVm": not has_secure_boot(instance),
    }
    for name in enforced:
        if violated[name]:
            message = f"Constraint constraints/{name} violated for project projects/{PROJECT}."
            raise Refused(412, "conditionNotMet", message)


def check_machine(collection, machine):
    """The rules that an instance and a template's properties have in common."""
    check_labels(machine.get("labels", {}))
    check_metadata(machine.setdefault("metadata", {}))
    for tag in machine.get("tags", {}).get("items", []):
        require(re.fullmatch("[a-z]([-a-z0-9]{0,61}[a-z0-9])?", tag), f"Invalid tag '{tag}'.")
    scheduling = machine.setdefault("scheduling", {})
    if scheduling.setdefault("provisioningModel", "STANDARD") == "SPOT":
        require(not scheduling.get("automaticRestart"), "Spot VMs cannot restart automatically.")
        require(scheduling.get("onHostMaintenance") != "MIGRATE", "Spot VMs cannot migrate.")
    boot = machine["disks"][0]
    require(boot.get("boot"), "The first disk must be the boot disk.")
    image = collection.cloud.catalog.image(path_of(boot["initializeParams"]["sourceImage"]))
    size = int(boot["initializeParams"]["diskSizeGb"])
    require(size >= int(image["diskSizeGb"]), "The disk cannot be smaller than the image.")
    if has_secure_boot(machine):
        require(
            {"type": "UEFI_COMPATIBLE"} in image.get("guestOsFeatures", []), "Not a UEFI image."
        )
    if name_of(machine["machineType"]).startswith("n4-"):
        disk_type = name_of(boot["initializeParams"]["diskType"])
        require(disk_type.startswith("hyperdisk-"), f"{disk_type} cannot be used by an n4 machine.")
    nic = machine["networkInterfaces"][0]
    subnet = collection.sibling("subnetworks").ready(nic["subnetwork"])
    nic.update(subnetwork=subnet["selfLink"], network=subnet["network"])
    names = [entry["rangeName"] for entry in subnet.get("secondaryIpRanges", [])]
    for alias in nic.get("aliasIpRanges", []):
        require(alias["subnetworkRangeName"] in names, "The subnet has no such secondary range.")


class Disks(Collection):
    name, kind, scope = "disks", "disk", ZONAL

    def vet(self, item):
        check_labels(item.get("labels", {}))
        item["type"] = check_zonal_type(item["type"], "diskTypes", DISK_TYPES)
        require(int(item["sizeGb"]) >= 10, "Disk size cannot be smaller than 10 GB.")

    def admit(self, item):
        self.compute.charge(disk_gb=int(item["sizeGb"]))
        item.update(status="READY", labelFingerprint=self.compute.fingerprint())

    def on_resize(self, item, request):
        more = int(request["sizeGb"]) - int(item["sizeGb"])
        require(more > 0, "The new size must be larger than the current one.")

        def finish():
            self.compute.charge(disk_gb=more)
            item["sizeGb"] = request["sizeGb"]

        return self.change(item, "resize", finish)


class Instances(Collection):
    name, kind, scope = "instances", "instance", ZONAL

    def __init__(self, compute):
        super().__init__(compute)
        self.cpus = 0
        self._addresses = set()  # (subnet, address or alias range) in use

    def vet(self, item):
        item["machineType"] = check_zonal_type(item["machineType"], "machineTypes", CPUS)
        check_machine(self, item)
        check_constraints(self.cloud.constraints, item)
        check_zonal_type(item["disks"][0]["initializeParams"]["diskType"], "diskTypes", DISK_TYPES)
        for attached in item["disks"][1:]:
            disk = self.sibling("disks").ready(attached["source"])
            if message := self.sibling("disks").in_use(disk):
                raise Refused(400, "resourceInUseByAnotherResource", message)
            attached["source"] = disk["selfLink"]
        for config in item["networkInterfaces"][0].get("accessConfigs", []):
            if "natIP" in config:
                address = self.sibling("addresses").holding(config["natIP"])
                require(address, "The specified external IP address was not found in this region.")
                require(not self.sibling("addresses").in_use(address), "The address is in use.")

    def admit(self, item):
        nic, boot = item["networkInterfaces"][0], item["disks"][0]
        for account in item.get("serviceAccounts", []):
            if not self.cloud.accounts.is_known(account["email"]):
                message = (
                    f"The resource '{account['email']}' of type 'serviceAccount' was not found."
                )
                raise Failed(400, "EXTERNAL_RESOURCE_NOT_FOUND", message)
        parameters = boot["initializeParams"]
        ephemeral = [config for config in nic.get("accessConfigs", []) if "natIP" not in config]
        self.compute.charge(cpus=self._cpus(item), disk_gb=int(parameters["diskSizeGb"]))
        if ephemeral:
            self.compute.charge(addresses=1)
            ephemeral[0]["natIP"] = self.sibling("addresses").free_address()
        self._assign_addresses(nic)
        disk = {"name": item["name"], "sizeGb": parameters["diskSizeGb"]}
        disk |= {"type": LINK + path_of(parameters["diskType"])}
        disk |= {
            "sourceImage": self.cloud.catalog.image(path_of(parameters["sourceImage"]))["selfLink"]
        }
        disk |= {"labels": parameters.get("labels", {})}
        boot.update(source=self.sibling("disks").add(disk)["selfLink"], diskSizeGb=disk["sizeGb"])
        del boot["initializeParams"]  # input only
        item.update(status="STAGING", labelFingerprint=self.compute.fingerprint())
        item["metadata"]["fingerprint"] = self.compute.fingerprint()
        item.setdefault("tags", {})["fingerprint"] = self.compute.fingerprint()
        self.cpus += self._cpus(item)

    def _cpus(self, item):
        return CPUS[name_of(item["machineType"])]

    def _assign_addresses(self, nic):
        subnet = self.sibling("subnetworks").get(nic["subnetwork"])
        primary = ip_network(subnet["ipCidrRange"])
        usable = range(int(primary[2]), int(primary[-2]))
        if "networkIP" in nic:
            free = [nic["networkIP"]] if int(ip_address(nic["networkIP"])) in usable else []
        else:
            reserved = {item["address"] for item in self.sibling("addresses").items.values()}
            free = (text for text in map(str, map(ip_address, usable)) if text not in reserved)
        nic["networkIP"] = self._first_free(subnet, free)
        for alias in nic.get("aliasIpRanges", []):
            ranges = {r["rangeName"]: r["ipCidrRange"] for r in subnet["secondaryIpRanges"]}
            pods = ip_network(ranges[alias["subnetworkRangeName"]])
            blocks = pods.subnets(new_prefix=int(alias["ipCidrRange"].removeprefix("/")))
            alias["ipCidrRange"] = self._first_free(subnet, map(str, blocks))
        self._addresses |= self._held(nic)

    def _first_free(self, subnet, candidates):
        for candidate in candidates:
            if (subnet["selfLink"], candidate) not in self._addresses:
                return candidate
        message = f"No such address is free in '{path_of(subnet['selfLink'])}'."
        raise Failed(400, "IP_SPACE_EXHAUSTED", message)

    def _held(self, nic):
        aliases = [alias["ipCidrRange"] for alias in nic.get("aliasIpRanges", [])]
        return {(nic["subnetwork"], held) for held in [nic["networkIP"], *aliases]}

    def has(self, address):
        return (address["subnetwork"], address["address"]) in self._addresses

    def created(self, item):
        item["status"] = "RUNNING"

    def references(self, item):
        nic = item["networkInterfaces"][0]
        held = [nic["networkIP"], *(config["natIP"] for config in nic.get("accessConfigs", []))]
        reserved = filter(None, map(self.sibling("addresses").holding, held))
        links = [address["selfLink"] for address in reserved]
        return [nic["subnetwork"], *links, *(disk["source"] for disk in item["disks"])]

    def drop(self, item):
        if self.items.get(item["name"]) is not item:
            return
        super().drop(item)
        self.cpus -= self._cpus(item)
        self._addresses -= self._held(item["networkInterfaces"][0])
        for disk in item["disks"]:
            if disk.get("autoDelete"):
                self.sibling("disks").drop(self.sibling("disks").get(disk["source"]))
        self.sibling("instanceGroupManagers").repair(item)

    def on_stop(self, item, _):
        def finish():
            item["status"] = "TERMINATED"
            self.sibling("instanceGroupManagers").repair(item)

        return self.change(item, "stop", finish, "instance")

    def on_start(self, item, _):
        return self.change(item, "start", lambda: item.update(status="RUNNING"), "instance")

    def on_set_metadata(self, item, request):
        check_fingerprint(request.get("fingerprint"), item["metadata"]["fingerprint"])
        check_metadata(request)
        new = {"items": request.get("items", []), "fingerprint": self.compute.fingerprint()}
        return self.change(item, "setMetadata", lambda: item.update(metadata=new))

    def on_set_tags(self, item, request):
        check_fingerprint(request.get("fingerprint"), item["tags"]["fingerprint"])
        new = {"items": request.get("items", []), "fingerprint": self.compute.fingerprint()}
        return self.change(item, "setTags", lambda: item.update(tags=new))

    def on_get_serial_port_output(self, item, request):
        if item["status"] != "RUNNING":
            raise not_ready(path_of(item["selfLink"]))
        written = self.cloud.consoles.get(item["id"], "") if request.get("port", "1") == "1" else ""
        output, start = written.encode(), int(request.get("start", 0))
        start = max(len(output) + start, 0) if start < 0 else start
        contents = output[start:].decode(errors="replace")
        return {"contents": contents, "start": str(start), "next": str(len(output))}

    def _as_disk(self, attached):
        disk = self.sibling("disks").get(attached["source"])
        device = f"/dev/disk/by-id/google-{attached['deviceName']}"
        return Disk(disk["id"], device, int(disk["sizeGb"]))

    def as_vm(self, item):
        nic, metadata = item["networkInterfaces"][0], metadata_of(item)
        disks = [self._as_disk(attached) for attached in item["disks"][1:]]
        return Vm(
            id=item["id"],
            name=item["name"],
            hostname=item["name"],
            address=nic["networkIP"],
            subnet=self.sibling("subnetworks").get(nic["subnetwork"])["ipCidrRange"],
            boot_script=metadata.pop("startup-script", ""),
            identity=next((account["email"] for account in item.get("serviceAccounts", [])), ""),
            running=item["status"] == "RUNNING",
            public_address=next((c["natIP"] for c in nic.get("accessConfigs", [])), None),
            pod_block=next((alias["ipCidrRange"] for alias in nic.get("aliasIpRanges", [])), None),
            checks_source=not item.get("canIpForward"),
            disk=next(iter(disks), None),
            metadata=metadata,
        )


class Templates(Collection):
    name, kind, scope = "instanceTemplates", "template", GLOBAL

    def vet(self, item):
        machine = item["properties"]
        check_machine(self, machine)
        # A template belongs to no zone, so it takes names where an instance takes links.
        require(machine["machineType"] in CPUS, "machineType must be the name of a machine type.")
        disk_type = machine["disks"][0]["initializeParams"]["diskType"]
        require(disk_type in DISK_TYPES, "diskType must be the name of a disk type.")
