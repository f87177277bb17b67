"""Network interfaces, and what is bound to them: Elastic IPs and security groups."""

from ipaddress import ip_network

from ..model import PUBLIC_RANGE, Rule
from .protocol import Refused
from .records import in_use, new_id

RULES_PER_GROUP = 60


class Interfaces:
    balancer_addresses = 0  # listed among the Elastic IPs, but outside their quota

    def new_interface(self, subnet, address, group_ids, params):
        groups = [self.get("sg", id) for id in group_ids]
        if any(group["VpcId"] != subnet["VpcId"] for group in groups):
            raise Refused("InvalidParameter", "Group and subnet belong to different networks.")
        return self.add(
            "eni",
            params,
            SubnetId=subnet["_id"],
            VpcId=subnet["VpcId"],
            PrivateIpAddress=self.take_address(subnet, address),
            Groups=[{"GroupId": id} for id in group_ids],
            Status="available",
            _holder=None,
        )

    def drop_interface(self, interface):
        for address in self.all("eipalloc", NetworkInterfaceId=interface["_id"]):
            self._disassociate(address)
        self.drop(interface)

    def ec2_create_network_interface(self, params):
        subnet, address = self.get("subnet", params["SubnetId"]), params.get("PrivateIpAddress")
        interface = self.new_interface(subnet, address, params["Groups"], params)
        interface["_reserved"] = True
        return {"NetworkInterface": interface}

    def ec2_describe_network_interfaces(self, params):
        filters = {
            "vpc-id": lambda each: each["VpcId"],
            "subnet-id": lambda each: each["SubnetId"],
            "group-id": lambda each: next((g["GroupId"] for g in each["Groups"]), None),
        }
        return self.describe("eni", params, "NetworkInterfaces", filters)

    def ec2_modify_network_interface_attribute(self, params):
        groups = [{"GroupId": self.get("sg", id)["_id"]} for id in params["Groups"]]
        self.get("eni", params["NetworkInterfaceId"])["Groups"] = groups

    def ec2_delete_network_interface(self, params):
        interface = self.get("eni", params["NetworkInterfaceId"])
        if interface["_holder"]:
            raise Refused("InvalidNetworkInterface.InUse", f"{interface['_id']} is in use.")
        self.drop_interface(interface)

    def public_address(self):
        taken = {each["PublicIp"] for each in self.all("eipalloc")}
        taken |= {
            each["Association"]["PublicIp"] for each in self.all("eni") if "Association" in each
        }
        return next(str(ip) for ip in ip_network(PUBLIC_RANGE).hosts() if str(ip) not in taken)

    def ec2_allocate_address(self, params):
        if not self.fits("addresses", 1):
            raise Refused("AddressLimitExceeded", "The maximum number of addresses was reached.")
        address = self.add("eipalloc", params, PublicIp=self.public_address(), Domain="vpc")
        return {key: address[key] for key in ("AllocationId", "PublicIp", "Domain")}

    def ec2_describe_addresses(self, params):
        visible = [each for each in self.all("eipalloc") if self.is_visible(each)]
        visible += [{"_tags": [], "Domain": "vpc"}] * self.used_by_others("addresses")
        visible += [{"_tags": [], "ServiceManaged": "alb"}] * self.balancer_addresses
        return {"Addresses": self.filtered(visible, params)}

    def ec2_associate_address(self, params):
        address = self.get("eipalloc", params["AllocationId"])
        interface = self.get("eni", params["NetworkInterfaceId"])
        self.require_gateway(interface["VpcId"])
        if "AssociationId" in address:
            if not params.get("AllowReassociation"):
                raise Refused("Resource.AlreadyAssociated", "The address is already associated")
            self._disassociate(address)
        for earlier in self.all("eipalloc", NetworkInterfaceId=interface["_id"]):
            self._disassociate(earlier)
        self.associate(address, interface)
        return {"AssociationId": address["AssociationId"]}

    def associate(self, address, interface):
        address.update(AssociationId=new_id("eipassoc"), NetworkInterfaceId=interface["_id"])
        interface["Association"] = {
            k: address[k] for k in ("PublicIp", "AllocationId", "AssociationId")
        }

    def ec2_disassociate_address(self, params):
        found = self.all("eipalloc", AssociationId=params["AssociationId"])
        if not found:
            raise Refused("InvalidAssociationID.NotFound", "The association does not exist")
        if self.all("nat", _id=self.records["eni"][found[0]["NetworkInterfaceId"]]["_holder"]):
            raise Refused("AuthFailure", "You do not have permission to access the resource.")
        self._disassociate(found[0])

    def _disassociate(self, address):
        del address["AssociationId"]
        del self.records["eni"][address.pop("NetworkInterfaceId")]["Association"]

    def ec2_release_address(self, params):
        address = self.get("eipalloc", params["AllocationId"])
        if "AssociationId" in address:
            raise Refused("InvalidIPAddress.InUse", f"Address {address['PublicIp']} is in use.")
        self.drop(address)

    def ec2_create_security_group(self, params):
        vpc, name = self.get("vpc", params["VpcId"]), params["GroupName"]
        if name.startswith("sg-"):
            raise Refused("InvalidParameterValue", "Group names may not be in the format sg-*.")
        if self.all("sg", VpcId=vpc["_id"], GroupName=name):
            raise Refused("InvalidGroup.Duplicate", f"The security group '{name}' already exists")
        fields = {"VpcId": vpc["_id"], "GroupName": name, "Description": params["Description"]}
        return {"GroupId": self.add("sg", params, _rules=[], **fields)["_id"]}

    def ec2_describe_security_groups(self, params):
        filters = {"vpc-id": lambda g: g["VpcId"]}
        for group in self.all("sg"):
            group["IpPermissions"] = _permissions(group["_rules"])
        return self.describe("sg", params, "SecurityGroups", filters)

    def ec2_authorize_security_group_ingress(self, params):
        group, rules = self.get("sg", params["GroupId"]), self._rules(params)
        if len({*rules, *group["_rules"]}) < len(rules) + len(group["_rules"]):
            raise Refused("InvalidPermission.Duplicate", "The specified rule already exists")
        if len(rules) + len(group["_rules"]) > RULES_PER_GROUP:
            raise Refused("RulesPerSecurityGroupLimitExceeded", "The maximum has been reached.")
        group["_rules"] += rules

    def ec2_revoke_security_group_ingress(self, params):
        group, rules = self.get("sg", params["GroupId"]), self._rules(params)
        if not set(rules) <= set(group["_rules"]):
            raise Refused("InvalidPermission.NotFound", "The specified rule does not exist")
        group["_rules"] = [rule for rule in group["_rules"] if rule not in rules]

    def _rules(self, params):
        """(protocol, first port, last port, source), one for each source."""
        rules = []
        for each in params["IpPermissions"]:
            ports = each.get("FromPort"), each.get("ToPort")
            if each["IpProtocol"] in ("tcp", "udp", "icmp") and None in ports:
                raise Refused("InvalidParameterValue", "Must specify both from and to ports.")
            sources = [str(ip_network(r["CidrIp"])) for r in each.get("IpRanges", [])]
            sources += [str(ip_network(r["CidrIpv6"])) for r in each.get("Ipv6Ranges", [])]
            sources += [
                self.get("sg", p["GroupId"])["_id"] for p in each.get("UserIdGroupPairs", [])
            ]
            rules += [(each["IpProtocol"], *ports, source) for source in sources]
        return rules

    def ec2_delete_security_group(self, params):
        group = self.get("sg", params["GroupId"])
        others = [each for each in self.all("sg") if each is not group]
        named = any(rule[3] == group["_id"] for each in others for rule in each["_rules"])
        if named or self._members(group["_id"]):
            raise in_use(f"The group '{group['_id']}'")
        self.drop(group)

    def _members(self, group_id):
        return [each for each in self.all("eni") if {"GroupId": group_id} in each["Groups"]]

    def rules(self):
        found = []
        for group in self.all("sg"):
            targets = tuple(
                each["_holder"] for each in self._members(group["_id"]) if each["_holder"]
            )
            for protocol, first, last, source in group["_rules"]:
                ports = (f"{first}-{last}" if first != last else str(first),)
                sources = [source]
                if source.startswith("sg-"):
                    sources = [each["PrivateIpAddress"] for each in self._members(source)]
                ports = ports if protocol in ("tcp", "udp") else ()
                found.append(Rule(protocol.replace("-1", "all"), ports, tuple(sources), targets))
        return [rule for rule in found if rule.sources and rule.targets]


def _permissions(rules):
    """AWS merges the rules that differ only in their source."""
    merged = {}
    for protocol, first, last, source in rules:
        empty = {"IpProtocol": protocol, "FromPort": first, "ToPort": last}
        permission = merged.setdefault((protocol, first, last), empty)
        if source.startswith("sg-"):
            permission.setdefault("UserIdGroupPairs", []).append({"GroupId": source})
        elif ":" in source:
            permission.setdefault("Ipv6Ranges", []).append({"CidrIpv6": source})
        else:
            permission.setdefault("IpRanges", []).append({"CidrIp": source})
    return list(merged.values())
