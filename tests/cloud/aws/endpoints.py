"""Gateway endpoints for S3."""

from .protocol import Breach, Refused
from .records import REGION, is_gone

_S3_RANGES = "pl-68a54001"


class Endpoints:
    def ec2_create_vpc_endpoint(self, params):
        if params.get("VpcEndpointType", "Gateway") != "Gateway":
            raise Breach("the stand-in has gateway endpoints only")
        if params["ServiceName"] != f"com.amazonaws.{REGION}.s3":
            raise Refused("InvalidServiceName", "The Vpc Endpoint Service is unknown")
        vpc = self.get("vpc", params["VpcId"])["_id"]
        tables = self._tables_without_endpoint(vpc, params.get("RouteTableIds", []))
        endpoint = self.add("vpce", params, VpcId=vpc, State="pending", RouteTableIds=[])
        self._serve(endpoint, tables)

        def ready():
            if endpoint["State"] == "pending":
                endpoint["State"] = "available"

        self.after("vpc-endpoint", ready)
        return {"VpcEndpoint": endpoint}

    def ec2_describe_vpc_endpoints(self, params):
        return self.describe("vpce", params, "VpcEndpoints")

    def ec2_modify_vpc_endpoint(self, params):
        endpoint = self.get("vpce", params["VpcEndpointId"])
        added = self._tables_without_endpoint(endpoint["VpcId"], params.get("AddRouteTableIds", []))
        self._serve(endpoint, added)
        self._leave(endpoint, params.get("RemoveRouteTableIds", []))
        return {"Return": True}

    def ec2_delete_vpc_endpoints(self, params):
        [id] = params["VpcEndpointIds"]
        endpoint = self.records["vpce"].get(id)
        if endpoint is None or is_gone(endpoint):
            error = {"Code": "InvalidVpcEndpoint.NotFound", "Message": f"{id} does not exist"}
            return {"Unsuccessful": [{"ResourceId": id, "Error": error}]}

        def finish():
            self._leave(endpoint, list(endpoint["RouteTableIds"]))
            endpoint["State"] = "deleted"

        endpoint["State"] = "deleting"
        self.after("delete vpc-endpoint", finish)
        return {"Unsuccessful": []}

    def _tables_without_endpoint(self, vpc, ids):
        tables = [self.get("rtb", id) for id in ids]
        for table in tables:
            if table["VpcId"] != vpc:
                raise Refused("InvalidParameter", f"{table['_id']} is in another network")
            if _leads_to_s3(table):
                raise Refused("RouteAlreadyExists", f"{table['_id']} already has such a route")
        return tables

    def _serve(self, endpoint, tables):
        for table in tables:
            route = {"DestinationPrefixListId": _S3_RANGES, "GatewayId": endpoint["_id"]}
            table["Routes"].append(route | {"State": "active"})
            endpoint["RouteTableIds"].append(table["_id"])

    def _leave(self, endpoint, ids):
        for id in ids:
            endpoint["RouteTableIds"].remove(id)
            routes = self.records["rtb"][id]["Routes"]
            routes[:] = [each for each in routes if each.get("GatewayId") != endpoint["_id"]]

    def has_s3_endpoint(self, interface):
        return _leads_to_s3(self.table_of(interface["SubnetId"]))


def _leads_to_s3(table):
    return any(route.get("DestinationPrefixListId") == _S3_RANGES for route in table["Routes"])
