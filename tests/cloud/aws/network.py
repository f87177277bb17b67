"""VPCs, subnets, gateways and route tables."""

from ipaddress import ip_address, ip_network

from .protocol import Refused
from .records import ZONE, in_use, new_id

_BY_VPC = {"vpc-id": lambda record: record["VpcId"]}


def _range(cidr, code):
    network = ip_network(cidr)
    if not 16 <= network.prefixlen <= 28:
        raise Refused(code, f"The CIDR '{cidr}' is invalid.")
    return network


class Network:
    def ec2_create_vpc(self, params):
        _range(params["CidrBlock"], "InvalidVpc.Range")
        if not self.fits("networks", 1):
            raise Refused("VpcLimitExceeded", "The maximum number of VPCs has been reached.")
        vpc = self.add("vpc", params, CidrBlock=params["CidrBlock"], State="pending")
        vpc["CidrBlockAssociationSet"] = [{"CidrBlock": params["CidrBlock"]}]
        self.after("vpc", lambda: vpc.update(State="available"))
        return {"Vpc": vpc}

    def ec2_describe_vpcs(self, params):
        return self.describe("vpc", params, "Vpcs", _BY_VPC)

    def ec2_delete_vpc(self, params):
        vpc = self.get("vpc", params["VpcId"])
        inside = any(self.all(kind, VpcId=vpc["_id"]) for kind in ("subnet", "sg", "rtb", "vpce"))
        if inside or self.all("igw", _vpc=vpc["_id"]):
            raise in_use(f"The vpc '{vpc['_id']}'")
        self.drop(vpc)

    def ec2_create_subnet(self, params):
        vpc, cidr = self.get("vpc", params["VpcId"]), params["CidrBlock"]
        wanted = _range(cidr, "InvalidSubnet.Range")
        blocks = [ip_network(block["CidrBlock"]) for block in vpc["CidrBlockAssociationSet"]]
        if not any(wanted.subnet_of(block) for block in blocks):
            raise Refused("InvalidSubnet.Range", f"The CIDR '{cidr}' is invalid.")
        siblings = self.all("subnet", VpcId=vpc["_id"])
        if any(wanted.overlaps(ip_network(each["CidrBlock"])) for each in siblings):
            raise Refused("InvalidSubnet.Conflict", f"The CIDR '{cidr}' conflicts with another")
        if params["AvailabilityZone"] != ZONE:
            raise Refused("InvalidParameterValue", "Value for availabilityZone is invalid.")
        fields = {"VpcId": vpc["_id"], "CidrBlock": cidr, "AvailabilityZone": ZONE}
        return {"Subnet": self.add("subnet", params, State="available", **fields)}

    def ec2_describe_subnets(self, params):
        return self.describe("subnet", params, "Subnets", _BY_VPC)

    def ec2_delete_subnet(self, params):
        subnet = self.get("subnet", params["SubnetId"])
        if self.all("eni", SubnetId=subnet["_id"]):
            raise in_use(f"The subnet '{subnet['_id']}'")
        self._dissociate(lambda link: link["SubnetId"] == subnet["_id"])
        self.drop(subnet)

    def take_address(self, subnet, wanted):
        """Unasked, the lowest free one: the likeliest to be one that a master needs later."""
        network = ip_network(subnet["CidrBlock"])
        taken = {each["PrivateIpAddress"] for each in self.all("eni", SubnetId=subnet["_id"])}
        if wanted is None:
            usable = (str(network[index]) for index in range(4, network.num_addresses - 1))
            if free := next((address for address in usable if address not in taken), None):
                return free
            raise Refused("InsufficientFreeAddressesInSubnet", "There are not enough addresses.")
        if not network[4] <= ip_address(wanted) < network[-1]:
            raise Refused("InvalidParameterValue", f"{wanted} is reserved or outside the subnet")
        if wanted in taken:
            raise Refused("InvalidIPAddress.InUse", f"The address {wanted} is already in use.")
        return wanted

    def ec2_create_internet_gateway(self, params):
        return {"InternetGateway": self.add("igw", params, Attachments=[], _vpc=None)}

    def ec2_describe_internet_gateways(self, params):
        filters = {"attachment.vpc-id": lambda gateway: gateway["_vpc"]}
        return self.describe("igw", params, "InternetGateways", filters)

    def ec2_attach_internet_gateway(self, params):
        gateway = self.get("igw", params["InternetGatewayId"])
        vpc = self.get("vpc", params["VpcId"])["_id"]
        if gateway["_vpc"]:
            raise Refused("Resource.AlreadyAssociated", f"{gateway['_id']} is already attached")
        if self.all("igw", _vpc=vpc):
            raise Refused("InvalidParameterValue", f"{vpc} already has an internet gateway")
        gateway.update(_vpc=vpc, Attachments=[{"VpcId": vpc, "State": "available"}])

    def ec2_detach_internet_gateway(self, params):
        gateway = self.get("igw", params["InternetGatewayId"])
        if gateway["_vpc"] != params["VpcId"]:
            raise Refused("Gateway.NotAttached", f"{gateway['_id']} is not attached")
        if any(each.get("Association") for each in self.all("eni", VpcId=gateway["_vpc"])):
            raise Refused("DependencyViolation", "The network has some mapped public address(es).")
        gateway.update(_vpc=None, Attachments=[])

    def ec2_delete_internet_gateway(self, params):
        gateway = self.get("igw", params["InternetGatewayId"])
        if gateway["_vpc"]:
            raise in_use(f"The internetGateway '{gateway['_id']}'")
        self._break_routes(gateway)
        self.drop(gateway)

    def require_gateway(self, vpc_id):
        if not self.all("igw", _vpc=vpc_id):
            raise Refused("Gateway.NotAttached", f"Network {vpc_id} is not attached to a gateway")

    def ec2_create_nat_gateway(self, params):
        subnet = self.get("subnet", params["SubnetId"])
        address = self.get("eipalloc", params["AllocationId"])
        nat = self.add("nat", params, State="pending", SubnetId=subnet["_id"])
        nat.update(VpcId=subnet["VpcId"], NatGatewayAddresses=[{"AllocationId": address["_id"]}])
        try:
            self.require_gateway(subnet["VpcId"])
            if "AssociationId" in address:
                raise Refused("Resource.AlreadyAssociated", "The address is already associated")
            interface = self.new_interface(subnet, params.get("PrivateIpAddress"), [], {})
        except Refused as refused:
            # AWS accepts the request, and the gateway fails later.
            failure = {"FailureCode": refused.code, "FailureMessage": refused.message}
            self.after("nat-gateway", lambda: nat.update(failure, State="failed"))
            return {"NatGateway": nat}
        interface.update(Status="in-use", _holder=nat["_id"])
        self.associate(address, interface)

        def ready():
            if nat["State"] == "pending":
                nat["State"] = "available"

        self.after("nat-gateway", ready)
        return {"NatGateway": nat}

    def ec2_describe_nat_gateways(self, params):
        return self.describe("nat", params, "NatGateways")

    def ec2_delete_nat_gateway(self, params):
        nat = self.get("nat", params["NatGatewayId"])

        def finish():
            nat["State"] = "deleted"
            self._break_routes(nat)
            for interface in self.all("eni", _holder=nat["_id"]):
                self.drop_interface(interface)

        if nat["State"] != "deleted":
            nat["State"] = "deleting"
            self.after("delete nat-gateway", finish)

    def ec2_create_route_table(self, params):
        vpc = self.get("vpc", params["VpcId"])
        local = {"DestinationCidrBlock": vpc["CidrBlock"], "GatewayId": "local", "State": "active"}
        table = self.add("rtb", params, VpcId=vpc["_id"], Routes=[local], Associations=[])
        return {"RouteTable": table}

    def ec2_describe_route_tables(self, params):
        return self.describe("rtb", params, "RouteTables", _BY_VPC)

    def ec2_delete_route_table(self, params):
        table = self.get("rtb", params["RouteTableId"])
        if table["Associations"]:
            raise in_use(f"The routeTable '{table['_id']}'")
        for endpoint in self.all("vpce"):
            endpoint["RouteTableIds"] = [
                id for id in endpoint["RouteTableIds"] if id != table["_id"]
            ]
        self.drop(table)

    def ec2_associate_route_table(self, params):
        table = self.get("rtb", params["RouteTableId"])
        subnet = self.get("subnet", params["SubnetId"])
        current = self.table_of(subnet["_id"])
        if current not in (None, table):
            raise Refused("Resource.AlreadyAssociated", "It conflicts with an existing association")
        if current is None:
            link = {"RouteTableAssociationId": new_id("rtbassoc"), "SubnetId": subnet["_id"]}
            table["Associations"].append(link)

    def ec2_disassociate_route_table(self, params):
        wanted = params["AssociationId"]
        if not self._dissociate(lambda link: link["RouteTableAssociationId"] == wanted):
            raise Refused("InvalidAssociationID.NotFound", f"{wanted} does not exist")

    def _dissociate(self, matches):
        found = [(t, a) for t in self.all("rtb") for a in t["Associations"] if matches(a)]
        for table, link in found:
            table["Associations"].remove(link)
        return found

    def table_of(self, subnet_id):
        for table in self.all("rtb"):
            if any(link["SubnetId"] == subnet_id for link in table["Associations"]):
                return table
        return None

    def ec2_create_route(self, params):
        table, route = self._route(params)
        if route:
            raise Refused("RouteAlreadyExists", "The route already exists.")
        table["Routes"].append(self._new_route(table, params))

    def ec2_replace_route(self, params):
        table, route = self._route(params)
        if not route:
            raise Refused("InvalidParameterValue", "There is no route defined. Use CreateRoute.")
        table["Routes"][table["Routes"].index(route)] = self._new_route(table, params)

    def ec2_delete_route(self, params):
        table, route = self._route(params)
        if not route:
            raise Refused("InvalidRoute.NotFound", "There is no such route.")
        table["Routes"].remove(route)

    def _route(self, params):
        table, to = self.get("rtb", params["RouteTableId"]), params["DestinationCidrBlock"]
        return table, next(
            (r for r in table["Routes"] if r.get("DestinationCidrBlock") == to), None
        )

    def _new_route(self, table, params):
        key, prefix = ("GatewayId", "igw") if "GatewayId" in params else ("NatGatewayId", "nat")
        target = self.get(prefix, params[key])
        if target.get("VpcId", target.get("_vpc")) != table["VpcId"]:
            raise Refused("InvalidParameterValue", "They belong to different networks")
        to = params["DestinationCidrBlock"]
        return {"DestinationCidrBlock": to, key: target["_id"], "State": "active"}

    def _break_routes(self, target):
        for route in (route for table in self.all("rtb") for route in table["Routes"]):
            if target["_id"] in route.values():
                route["State"] = "blackhole"

    def has_way_out(self, interface):
        """Whether packets from this interface reach the internet, and replies return."""
        routes = (self.table_of(interface["SubnetId"]) or {"Routes": []})["Routes"]
        for route in routes:
            if route.get("DestinationCidrBlock") == "0.0.0.0/0" and route["State"] == "active":
                if "GatewayId" in route:
                    return bool(interface.get("Association"))
                [nat] = self.all("eni", _holder=route["NatGatewayId"])
                return nat["SubnetId"] != interface["SubnetId"] and self.has_way_out(nat)
        return False
