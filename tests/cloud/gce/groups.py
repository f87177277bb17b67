"""Managed instance groups, whose operations finish before their machines exist."""

import copy
import re
from collections import defaultdict

from .catalog import LINK, ZONAL, name_of, path_of
from .compute import Collection
from .errors import Failed, Refused, require
from .instances import metadata_of


class Groups(Collection):
    name, kind, scope = "instanceGroupManagers", "group", ZONAL
    create_latency = "group-operation"

    def __init__(self, compute):
        super().__init__(compute)
        self.members = defaultdict(dict)  # by name of group, then of machine

    @property
    def instances(self):
        return self.sibling("instances")

    def vet(self, item):
        base = item.get("baseInstanceName", "")
        require(re.fullmatch("[a-z][-a-z0-9]{0,57}", base), "Invalid baseInstanceName.")
        self._check_size(item, item["targetSize"])
        item["instanceTemplate"] = self._template(item["instanceTemplate"])
        item.update(targetStoppedSize=0, status={"isStable": False})

    def _check_size(self, item, size):
        limit = 2000 if item.get("listManagedInstancesResults") == "PAGINATED" else 1000
        require(0 <= size <= limit, f"A group has at most {limit} instances.")

    def _template(self, link):
        template = self.sibling("instanceTemplates").ready(link)
        action = template["properties"]["scheduling"].get("instanceTerminationAction")
        require(
            action != "DELETE", "Spot VMs of a group cannot have the termination action DELETE."
        )
        return template["selfLink"]

    def references(self, item):
        return [item["instanceTemplate"]]

    def created(self, item):
        self._reach_size(item)

    def drop(self, item):
        super().drop(item)
        for name in self.members.pop(item["name"], {}):
            self._drop_instance(name)

    def _drop_instance(self, name):
        if name in self.instances.items:
            self.instances.drop(self.instances.items[name])

    def _reach_size(self, group):
        members = self.members[group["name"]]
        live = [m for m in members.values() if m["targetStatus"] == "RUNNING"]
        for member in live[group["targetSize"] :]:
            self._delete(group, member)
        for _ in range(group["targetSize"] - len(live)):
            name = f"{group['baseInstanceName']}-{int(self.compute.next_id()):04x}"
            members[name] = {"name": name, "instance": f"{LINK}{self.instances.path}/{name}"}
            members[name]["targetStatus"] = "RUNNING"
            self._act(group, members[name], "CREATING", self._create)
        self._update_status(group)

    def _act(self, group, member, action, finish):
        """Show `action` on a member until `finish` has run, or for good if that fails."""
        member["currentAction"] = action
        group["status"]["isStable"] = False

        def end():
            gone = self.members[group["name"]].get(member["name"]) is not member
            if gone or member["currentAction"] != action:
                return
            try:
                finish(group, member)
                member["currentAction"] = "NONE"
            except (Failed, Refused) as error:
                failure = error if isinstance(error, Failed) else error.as_failure()
                member["lastAttempt"] = {"errors": failure.errors()}
            self._update_status(group)

        self.cloud.after("instance", end)

    def _update_status(self, group):
        members = self.members[group["name"]].values()
        group["status"]["isStable"] = all(member["currentAction"] == "NONE" for member in members)

    def _properties(self, group):
        template = self.sibling("instanceTemplates").get(group["instanceTemplate"])
        machine = copy.deepcopy(template["properties"])
        creator = path_of(group["selfLink"]).replace("test-project", "123456789012")
        machine["metadata"].setdefault("items", []).append({"key": "created-by", "value": creator})
        return machine

    def _create(self, group, member):
        if failure := self.compute.planned_failure("member"):
            raise failure
        self._drop_instance(member["name"])
        machine = self._properties(group) | {"name": member["name"]}
        machine["machineType"] = f"{ZONAL}/machineTypes/{machine['machineType']}"
        disk = machine["disks"][0]["initializeParams"]
        disk["diskType"] = f"{ZONAL}/diskTypes/{disk['diskType']}"
        self.instances.vet(machine)
        self.instances.add(machine)["status"] = "RUNNING"

    def _delete(self, group, member):
        def finish(group, member):
            del self.members[group["name"]][member["name"]]
            self._drop_instance(member["name"])

        member["targetStatus"] = "DELETED"
        self._act(group, member, "DELETING", finish)

    def group_of(self, instance):
        return self.items.get(name_of(metadata_of(instance).get("created-by", "")))

    def repair(self, instance):
        """A group makes anew any machine that was stopped or deleted without asking it."""
        group = self.group_of(instance)
        member = group and self.members[group["name"]].get(instance["name"])
        if member and member["currentAction"] == "NONE":
            self._act(group, member, "RECREATING", self._create)

    def on_resize(self, item, request):
        self._check_size(item, int(request["size"]))

        def finish():
            item["targetSize"] = int(request["size"])
            self._reach_size(item)

        return self.change(item, "resize", finish)

    def on_set_instance_template(self, item, request):
        template = self._template(request["instanceTemplate"])

        def finish():
            item["instanceTemplate"] = template
            self.link(item)
            if item.get("updatePolicy", {}).get("type") == "PROACTIVE":
                for member in self.members[item["name"]].values():
                    if member["currentAction"] == "NONE":
                        self._act(item, member, "REFRESHING", self._refresh)

        return self.change(item, "setInstanceTemplate", finish)

    def _refresh(self, group, member):
        machine, instance = self._properties(group), self.instances.items[member["name"]]
        if name_of(instance["machineType"]) != machine["machineType"]:
            # An update that needs more than the policy allows is not made at all.
            assert group["updatePolicy"]["mostDisruptiveAllowedAction"] == "REFRESH"
            return
        instance["metadata"]["items"] = machine["metadata"]["items"]
        instance["labels"] = machine.get("labels", {})

    def _chosen(self, item, request, *states):
        members = self.members[item["name"]]
        require(0 < len(request.get("instances", [])) <= 1000, "Name 1 to 1000 instances.")
        for link in request["instances"]:
            require("/instances/" in link, f"Invalid value '{link}'. The URL is malformed.")
            state = members.get(name_of(link), {}).get("targetStatus")
            require(state in states, f"'{link}' is not a member in state {' or '.join(states)}.")
        return [members[name_of(link)] for link in request["instances"]]

    def on_delete_instances(self, item, request):
        chosen = self._chosen(item, request, "RUNNING", "STOPPED")

        def finish():
            for member in chosen:
                item[
                    "targetStoppedSize" if member["targetStatus"] == "STOPPED" else "targetSize"
                ] -= 1
                self._delete(item, member)

        return self.change(item, "deleteInstances", finish)

    def on_stop_instances(self, item, request):
        return self._switch(item, self._chosen(item, request, "RUNNING"), on=False)

    def on_start_instances(self, item, request):
        return self._switch(item, self._chosen(item, request, "STOPPED"), on=True)

    def _switch(self, item, chosen, on):
        def switch(_, member):
            self.instances.items[member["name"]]["status"] = "RUNNING" if on else "TERMINATED"

        def finish():
            item["targetSize"] += len(chosen) if on else -len(chosen)
            item["targetStoppedSize"] -= len(chosen) if on else -len(chosen)
            for member in chosen:
                member["targetStatus"] = "RUNNING" if on else "STOPPED"
                self._act(item, member, "STARTING" if on else "STOPPING", switch)

        return self.change(item, "startInstances" if on else "stopInstances", finish)

    def on_list_managed_instances(self, item, request):
        members = []
        for name, member in self.members[item["name"]].items():
            instance = self.instances.items.get(name)
            members.append(member | ({"instanceStatus": instance["status"]} if instance else {}))
        if item.get("listManagedInstancesResults") == "PAGINATED":
            return self.compute.page(members, request, "managedInstances")
        return {"managedInstances": members} if members else {}
