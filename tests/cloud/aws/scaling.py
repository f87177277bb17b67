"""Launch templates and Auto Scaling groups."""

import uuid

from .compute import KEY_FAILURE, state, user_data
from .protocol import Breach, Refused
from .records import ACCOUNT, REGION, checked_tags, retag


def _invalid(message):
    return Refused("ValidationError", message)


class Scaling:
    def init_scaling(self):
        self.groups = {}
        self.unauthenticated_launches = 0  # so many fail because IAM is late

    def ec2_create_launch_template(self, params):
        name = params["LaunchTemplateName"]
        if self.all("lt", LaunchTemplateName=name):
            code = "InvalidLaunchTemplateName.AlreadyExistsException"
            raise Refused(code, "Launch template name already in use.")
        user_data(params["LaunchTemplateData"])
        template = self.add("lt", params, LaunchTemplateName=name, _versions=[])
        self._add_version(template, params)
        return {"LaunchTemplate": template}

    def ec2_create_launch_template_version(self, params):
        user_data(params["LaunchTemplateData"])
        template = self.get("lt", params["LaunchTemplateId"])
        return {"LaunchTemplateVersion": self._add_version(template, params)}

    def _add_version(self, template, params):
        version = {key: template[key] for key in ("_id", "LaunchTemplateId", "LaunchTemplateName")}
        template["_versions"].append(version)
        template["LatestVersionNumber"] = version["VersionNumber"] = len(template["_versions"])
        version["LaunchTemplateData"] = params["LaunchTemplateData"]
        version["VersionDescription"] = params.get("VersionDescription")
        return version

    def ec2_describe_launch_templates(self, params):
        return self.describe("lt", params, "LaunchTemplates")

    def ec2_describe_launch_template_versions(self, params):
        if params["Versions"] != ["$Latest"] or "LaunchTemplateId" in params:
            raise Breach("the stand-in lists the latest version of every template only")
        latest = [each["_versions"][-1] for each in self.all("lt") if self.is_visible(each)]
        return self.page(latest, params, "LaunchTemplateVersions")

    def ec2_delete_launch_template(self, params):
        self.drop(self.get("lt", params["LaunchTemplateId"]))

    def _group(self, name):
        if name not in self.groups:
            raise _invalid(f"AutoScalingGroup name not found - {name}")
        return self.groups[name]

    def autoscaling_create_auto_scaling_group(self, params):
        name = params["AutoScalingGroupName"]
        if name in self.groups:
            raise Refused("AlreadyExists", "AutoScalingGroup by this name already exists")
        found = checked_tags(params.pop("Tags", []))
        group = {"_id": name, "_uuid": uuid.uuid4().hex, "_tags": found, "Tags": found}
        group |= {"SuspendedProcesses": [], "_activities": [], "CreatedTime": self.now()}
        group["AutoScalingGroupARN"] = f"arn:aws:autoscaling:{REGION}:{ACCOUNT}:{group['_uuid']}"
        self._configure(group, params)
        self.groups[name] = group

    def autoscaling_update_auto_scaling_group(self, params):
        self._configure(self._group(params["AutoScalingGroupName"]), params)

    def _configure(self, group, params):
        """Auto Scaling tries the launch out, and wraps whatever EC2 answers in one error."""
        wanted = group | params
        if not wanted["MinSize"] <= wanted["DesiredCapacity"] <= wanted["MaxSize"]:
            raise _invalid("Desired capacity must be between the minimum and maximum size")
        try:
            self.get("subnet", wanted["VPCZoneIdentifier"])
            self.usable_profile(self._launch_data(wanted)["IamInstanceProfile"]["Name"])
        except Refused as refused:
            prefix = "You must use a valid fully-formed launch template."
            raise _invalid(f"{prefix} {refused.message}") from None
        group |= params
        self.after("group reacts", self.check_groups)

    def _launch_data(self, group):
        reference = group["LaunchTemplate"]
        versions = self.get("lt", reference["LaunchTemplateId"])["_versions"]
        number = {"$Latest": len(versions), "$Default": 1}.get(reference["Version"])
        return versions[(number or int(reference["Version"])) - 1]["LaunchTemplateData"]

    def members(self, group):
        return [i for i in self.all("i", _group=group["_id"]) if state(i) != "shutting-down"]

    def check_groups(self):
        """Replace the stopped, and launch or terminate until each group has its size."""
        for name, group in list(self.groups.items()):
            suspended = {each["ProcessName"] for each in group["SuspendedProcesses"]}
            if not suspended & {"HealthCheck", "ReplaceUnhealthy"}:
                for stopped in (i for i in self.members(group) if state(i) == "stopped"):
                    self.terminate(stopped)
            members = self.members(group)
            for extra in members[group["DesiredCapacity"] :]:
                self.terminate(extra)
            for _ in range(group["DesiredCapacity"] - len(members)):
                if not self._launch_member(group):
                    break
            if "Status" in group and not self.all("i", _group=name):
                del self.groups[name]

    def _launch_member(self, group):
        activity = {"ActivityId": str(uuid.uuid4()), "StartTime": self.now()}
        activity["Description"] = "Launching a new EC2 instance"
        group["_activities"].insert(0, activity)
        try:
            if self.unauthenticated_launches:
                self.unauthenticated_launches -= 1
                self.after("group retries", self.check_groups)
                raise Refused("AuthFailure", "Authentication Failure")
            instance = self.launch(self._launch_data(group), group["VPCZoneIdentifier"])
        except Refused as refused:
            message = f"{refused.message}. Launching EC2 instance failed."
            activity.update(StatusCode="Failed", StatusMessage=message)
            return False
        activity["StatusCode"], instance["_group"] = "Successful", group["_id"]
        if instance["_doomed"]:
            message = (
                "Instance became unhealthy while waiting for instance to be in InService state."
            )
            cancelled = {
                "StatusCode": "Cancelled",
                "StatusMessage": f"{message} Termination Reason: {KEY_FAILURE}",
            }
            activity["StatusCode"] = "PreInService"
            self.after("key is checked", lambda: activity.update(cancelled))
        passed_on = [tag for tag in group["_tags"] if tag.get("PropagateAtLaunch")]
        passed_on.append({"Key": "aws:autoscaling:groupName", "Value": group["_id"]})
        retag(instance, [{"Key": tag["Key"], "Value": tag["Value"]} for tag in passed_on], [])
        return True

    def autoscaling_describe_auto_scaling_groups(self, params):
        found = list(self.groups.values())
        return self.page(found, params, "AutoScalingGroups")

    def autoscaling_describe_scaling_activities(self, params):
        activities = self._group(params["AutoScalingGroupName"])["_activities"]
        return {"Activities": activities[: params.get("MaxRecords", 100)]}

    def autoscaling_terminate_instance_in_auto_scaling_group(self, params):
        found = [i for g in self.groups.values() for i in self.members(g)]
        instance = next((each for each in found if each["_id"] == params["InstanceId"]), None)
        if instance is None:
            raise _invalid("Instance Id not found - No managed instance found for instance ID")
        group = self.groups[instance["_group"]]
        if params["ShouldDecrementDesiredCapacity"]:
            if group["DesiredCapacity"] == group["MinSize"]:
                raise _invalid("Terminating instance without replacement will violate min size")
            group["DesiredCapacity"] -= 1
        self.terminate(instance)

    def autoscaling_suspend_processes(self, params):
        self.autoscaling_resume_processes(params)
        suspended = [{"ProcessName": name} for name in params["ScalingProcesses"]]
        self._group(params["AutoScalingGroupName"])["SuspendedProcesses"] += suspended

    def autoscaling_resume_processes(self, params):
        suspended = self._group(params["AutoScalingGroupName"])["SuspendedProcesses"]
        suspended[:] = [p for p in suspended if p["ProcessName"] not in params["ScalingProcesses"]]
        self.after("group reacts", self.check_groups)

    def autoscaling_create_or_update_tags(self, params):
        for tag in params["Tags"]:
            retag(self._group(tag["ResourceId"]), [tag], [])

    def autoscaling_delete_tags(self, params):
        for tag in params["Tags"]:
            retag(self._group(tag["ResourceId"]), [], [tag])

    def autoscaling_delete_auto_scaling_group(self, params):
        group = self._group(params["AutoScalingGroupName"])
        if self.members(group) and not params.get("ForceDelete"):
            raise Refused("ResourceInUse", "You cannot delete a group while there are instances")
        group.update(Status="Delete in progress", MinSize=0, MaxSize=0, DesiredCapacity=0)
        self.after("group reacts", self.check_groups)
