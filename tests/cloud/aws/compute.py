"""Instances and volumes."""

import base64
import gzip

from ..model import Disk, Vm
from .catalog import CPUS
from .protocol import Breach, Refused
from .records import REGION, ZONE, tags

USER_DATA_LIMIT = 16384
KEY_FAILURE = "Client.InvalidKMSKey.InvalidState: The KMS key provided is in an incorrect state"


def state(instance):
    return instance["State"]["Name"]


def user_data(data):
    raw = base64.b64decode(data.get("UserData", ""), validate=True)
    if len(raw) > USER_DATA_LIMIT:
        raise Refused("InvalidUserData.Malformed", "User data is limited to 16384 bytes.")
    return (gzip.decompress(raw) if raw[:2] == b"\x1f\x8b" else raw).decode()


def cpu_metric(spot):
    return "spot_cpus" if spot else "cpus"


class Compute:
    ebs_key = "alias/aws/ebs"
    # Whom the key fails, after the call has succeeded: "node", "master", "volume fails",
    # "volume vanishes" or "volume is never listed".
    ebs_key_fails = None

    def ec2_get_ebs_default_kms_key_id(self, params):
        return {"KmsKeyId": self.ebs_key}

    def ec2_get_console_output(self, params):
        instance = self.get("i", params["InstanceId"])
        # Without Latest, AWS serves what it saved just after the start.
        text = self.consoles.get(instance["_id"], "") if params.get("Latest") else ""
        output = base64.b64encode(text.encode()[-65536:]).decode()
        return {"InstanceId": instance["_id"], "Timestamp": self.now(), "Output": output or None}

    def ec2_run_instances(self, params):
        if (params["MinCount"], params["MaxCount"]) != (1, 1):
            raise Breach("the stand-in launches one instance at a time")
        return {"Instances": [self.launch(params)]}

    def launch(self, data, subnet_id=None):
        """`data` is a RunInstances request or a launch template, which share their fields."""
        image, script = self.image(data["ImageId"]), user_data(data)
        kind, spot = data["InstanceType"], "InstanceMarketOptions" in data
        if kind not in CPUS:
            raise Refused("InvalidParameterValue", f"Invalid value '{kind}' for InstanceType.")
        if kind in self.sold_out:
            raise Refused("InsufficientInstanceCapacity", f"No {kind} capacity in {ZONE}.", 500)
        profile = self.usable_profile(data["IamInstanceProfile"]["Name"])
        if not self.fits(cpu_metric(spot), CPUS[kind]):
            limit = self.quotas[cpu_metric(spot)].limit
            raise Refused(
                "VcpuLimitExceeded", f"You have requested more than your vCPU limit of {limit}"
            )
        [root] = data["BlockDeviceMappings"]
        if root["DeviceName"] != image["RootDeviceName"]:
            raise Breach(f"{root['DeviceName']} is not the root device of {image['_id']}")
        self._require_space(root["Ebs"]["VolumeSize"])
        interface = self._first_interface(data, subnet_id)
        instance = self.add(
            "i",
            data,
            ImageId=image["_id"],
            InstanceType=kind,
            InstanceLifecycle="spot" if spot else None,
            CpuOptions={"CoreCount": CPUS[kind] // 2, "ThreadsPerCore": 2},
            State={"Name": "pending"},
            LaunchTime=self.now(),
            Placement={"AvailabilityZone": ZONE},
            IamInstanceProfile={"Arn": profile["Arn"]},
            MetadataOptions=data.get("MetadataOptions", {}),
            NetworkInterfaces=[{"NetworkInterfaceId": interface["_id"]}],
            RootDeviceName=root["DeviceName"],
            BlockDeviceMappings=[],
            **{key: interface[key] for key in ("SubnetId", "VpcId", "PrivateIpAddress")},
            _interface=interface,
            _role=profile["Roles"][0]["RoleName"],
            _script=script,
            _group=None,
            _doomed=self.ebs_key_fails == ("node" if subnet_id else "master"),
        )
        interface.update(Status="in-use", _holder=instance["_id"])
        interface["Attachment"] = {"InstanceId": instance["_id"], "Status": "attached"}
        volume = self._new_volume(data, root["Ebs"]["VolumeSize"], root["Ebs"])
        volume["_root"] = root["Ebs"].get("DeleteOnTermination", True)
        self._attach(volume, instance, root["DeviceName"])
        if instance["_doomed"]:
            self.after("key is checked", lambda: self._fail_for_key(instance))
        else:
            self._move(instance, "pending", "running", "instance")
        return instance

    def _fail_for_key(self, instance):
        instance["StateReason"] = {"Message": KEY_FAILURE}
        self.terminate(instance, "key is checked")

    def _first_interface(self, data, subnet_id):
        [wanted] = data["NetworkInterfaces"]
        if wanted["DeviceIndex"] != 0:
            raise Breach("the only interface must have index 0")
        if "NetworkInterfaceId" in wanted:
            interface = self.get("eni", wanted["NetworkInterfaceId"])
            if interface["_holder"]:
                raise Refused("InvalidNetworkInterface.InUse", f"{interface['_id']} is in use.")
            return interface
        interface = self.new_interface(self.get("subnet", subnet_id), None, wanted["Groups"], data)
        if wanted.get("AssociatePublicIpAddress"):
            interface["Association"] = {"PublicIp": self.public_address()}
        return interface

    def _move(self, instance, interim, final, latency, then=lambda: None):
        def arrive():
            if state(instance) == interim:
                instance["State"] = {"Name": final}
                then()

        instance["State"] = {"Name": interim}
        self.after(latency, arrive)

    def ec2_describe_instances(self, params):
        visible = [each for each in self.records["i"].values() if self.is_visible(each)]
        for instance in visible:
            public = instance["_interface"].get("Association", {}).get("PublicIp")
            instance["PublicIpAddress"] = public if state(instance) != "terminated" else None
        if cpus := self.used_by_others("cpus"):
            theirs = {"_id": "i-1", "_tags": [], "InstanceId": "i-1", "InstanceType": "m5.large"}
            options = {"CoreCount": cpus, "ThreadsPerCore": 1}
            visible.append(theirs | {"State": {"Name": "running"}, "CpuOptions": options})
        filters = {"instance-state-name": state}
        page = self.page(self.filtered(visible, params, filters), params, "Reservations")
        return page | {"Reservations": [{"Instances": [each]} for each in page["Reservations"]]}

    def _instances(self, params, *allowed):
        found = [self.get("i", id) for id in params["InstanceIds"]]
        for each in found:
            if allowed and state(each) not in allowed:
                raise Refused("IncorrectInstanceState", f"{each['_id']} is {state(each)}.")
        return found

    def ec2_stop_instances(self, params):
        found = self._instances(params, "running", "stopping", "stopped")
        if any(each["InstanceLifecycle"] for each in found):
            raise Refused("UnsupportedOperation", "A one-time Spot Instance cannot be stopped.")
        for each in found:
            if state(each) == "running":
                self._move(each, "stopping", "stopped", "stop instance", self.check_groups)

    def ec2_start_instances(self, params):
        for each in self._instances(params, "stopped", "pending", "running"):
            if state(each) == "stopped":
                self._move(each, "pending", "running", "instance")

    def ec2_terminate_instances(self, params):
        for instance in self._instances(params):
            self.terminate(instance)

    def terminate(self, instance, latency="delete instance"):
        def release():
            for volume in self.all("vol", _holder=instance["_id"]):
                self._detach(volume)
                if volume.get("_root"):
                    self.drop(volume)
            interface = instance["_interface"]
            interface.update(Status="available", Attachment=None, _holder=None)
            if not interface.get("_reserved"):
                self.after("interface lingers", lambda: self.drop_interface(interface))
            self.check_groups()

        if state(instance) not in ("shutting-down", "terminated"):
            self._move(instance, "shutting-down", "terminated", latency, release)

    def _require_space(self, size):
        if not self.fits("disk_gb", size):
            raise Refused(
                "VolumeLimitExceeded", "You have exceeded your maximum gp3 storage limit."
            )

    def _new_volume(self, params, size, options):
        fields = {"VolumeType": options["VolumeType"], "Encrypted": options.get("Encrypted", False)}
        fields |= {"AvailabilityZone": ZONE, "_device_size": size}
        return self.add(
            "vol", params, Size=size, State="creating", Attachments=[], _holder=None, **fields
        )

    def ec2_create_volume(self, params):
        if params["AvailabilityZone"] != ZONE:
            raise Refused("InvalidZone.NotFound", "The zone does not exist.")
        self._require_space(params["Size"])
        volume = self._new_volume(params, params["Size"], params)
        match self.ebs_key_fails:
            case "volume fails":
                self.after("key is checked", lambda: volume.update(State="error"))
            case "volume vanishes":
                self.after("key is checked", lambda: self.drop(volume))
            case "volume is never listed":
                self.drop(volume)
            case _:
                self.after("volume", lambda: volume.update(State="available"))
        return volume

    def ec2_describe_volumes(self, params):
        visible = [each for each in self.all("vol") if self.is_visible(each)]
        if size := self.used_by_others("disk_gb"):
            theirs = {"_id": "vol-1", "_tags": [], "VolumeId": "vol-1", "State": "available"}
            visible.append(theirs | {"Size": size, "VolumeType": "gp3"})
        return self.page(self.filtered(visible, params), params, "Volumes")

    def ec2_modify_volume(self, params):
        volume = self.get("vol", params["VolumeId"])
        size = params.get("Size", volume["Size"])
        if size < volume["Size"]:
            raise Refused("InvalidParameterValue", "New size cannot be smaller than existing size")
        self._require_space(size - volume["Size"])
        volume.update(Size=size, VolumeType=params.get("VolumeType", volume["VolumeType"]))
        self.after("disk grows", lambda: volume.update(_device_size=size))

    def ec2_attach_volume(self, params):
        volume, instance = self.get("vol", params["VolumeId"]), self.get("i", params["InstanceId"])
        if volume["_holder"]:
            raise Refused("VolumeInUse", f"{volume['_id']} is already attached to an instance")
        if volume["State"] != "available" or state(instance) not in ("running", "stopped"):
            raise Refused("IncorrectState", f"Instance '{instance['_id']}' is not 'running'.")
        if any(each["DeviceName"] == params["Device"] for each in instance["BlockDeviceMappings"]):
            raise Refused("InvalidParameterValue", f"{params['Device']} is already in use")
        self._attach(volume, instance, params["Device"])

    def _attach(self, volume, instance, device):
        link = {"InstanceId": instance["_id"], "Device": device, "State": "attached"}
        volume.update(State="in-use", Attachments=[link], _holder=instance["_id"])
        mapping = {"DeviceName": device, "Ebs": {"VolumeId": volume["_id"], "Status": "attached"}}
        instance["BlockDeviceMappings"].append(mapping)

    def _detach(self, volume):
        mappings = self.records["i"][volume["_holder"]]["BlockDeviceMappings"]
        mappings[:] = [each for each in mappings if each["Ebs"]["VolumeId"] != volume["_id"]]
        volume.update(State="available", Attachments=[], _holder=None)

    def ec2_delete_volume(self, params):
        volume = self.get("vol", params["VolumeId"])
        if volume["_holder"]:
            raise Refused("VolumeInUse", f"{volume['_id']} is attached to {volume['_holder']}")
        self.drop(volume)

    def vms(self):
        disks = {
            volume["_holder"]: Disk(volume["_id"], _device(volume), volume["_device_size"])
            for volume in self.all("vol")
            if not volume.get("_root")
        }
        up = [each for each in self.all("i") if state(each) != "shutting-down"]
        return [self._vm(each, disks.get(each["_id"])) for each in up]

    def _vm(self, instance, disk):
        name, address = tags(instance).get("Name", ""), instance["PrivateIpAddress"]
        return Vm(
            id=instance["_id"],
            name=f"{instance['_group']}-{instance['_id'][2:]}" if instance["_group"] else name,
            hostname="ip-" + address.replace(".", "-"),
            address=address,
            subnet=self.records["subnet"][instance["SubnetId"]]["CidrBlock"],
            boot_script=instance["_script"],
            identity=instance["_role"],
            running=state(instance) == "running",
            public_address=instance["_interface"].get("Association", {}).get("PublicIp"),
            disk=disk,
            metadata={"region": REGION, **tags(instance)},
        )


def _device(volume):
    """The link that udev makes from the serial number of an EBS volume on Nitro."""
    return "/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_" + volume["_id"].replace("-", "")
