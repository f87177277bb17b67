"""The EC2 and query protocols, driven by botocore's service models.

Requests become dictionaries in boto3's shape, and anything the model does not allow is a
`Breach`. Replies are written from such dictionaries, so their element names are AWS's own.
"""

import functools
import re
from datetime import UTC, datetime
from xml.sax.saxutils import escape

import botocore.session

from ..wire import Reply


class Breach(Exception):
    """A request that no correct client sends. It fails the test."""


class Refused(Exception):
    """An error that AWS would answer with."""

    def __init__(self, code, message, status=400):
        super().__init__(f"{code}: {message}")
        self.code, self.message, self.status = code, message, status


@functools.cache
def service_model(service):
    return botocore.session.get_session().get_service_model(service)


def parse(service, form):
    """The operation's model and its parameters."""
    form, model = dict(form), service_model(service)
    action, version = form.pop("Action", None), form.pop("Version", None)
    if action not in model.operation_names or version != model.api_version:
        raise Breach(f"{service} {version} has no action {action}")
    operation = model.operation_model(action)
    params = _read(operation.input_shape, "", form, service == "ec2") or {}
    _require(operation.input_shape, params, action)
    if form:
        raise Breach(f"{action} has no parameters {sorted(form)}")
    return operation, params


def _read(shape, name, form, ec2):
    """Take the value called `name` out of `form`; None if it was not sent."""
    if name and not any(key == name or key.startswith(name + ".") for key in form):
        return None
    if shape.type_name == "structure":
        members = {
            key: _read(member, f"{name}.{_wire_name(key, member, ec2)}".lstrip("."), form, ec2)
            for key, member in shape.members.items()
        }
        members = {key: value for key, value in members.items() if value is not None}
        _require(shape, members, name)
        return members
    if shape.type_name == "list":
        prefix, items = name if ec2 else f"{name}.member", []
        while (item := _read(shape.member, f"{prefix}.{len(items) + 1}", form, ec2)) is not None:
            items.append(item)
        return items
    return _scalar(shape, name, form.pop(name)) if name in form else None


def _wire_name(key, member, ec2):
    name = member.serialization.get("name", key)
    return member.serialization.get("queryName", name[0].upper() + name[1:]) if ec2 else name


def _require(shape, members, name):
    if missing := [key for key in shape.required_members if key not in members]:
        raise Breach(f"{name} lacks {missing}")


def _scalar(shape, name, text):
    if shape.type_name == "boolean":
        return {"true": True, "false": False}[text]
    value = int(text) if shape.type_name in ("integer", "long") else text
    size, limits = value if isinstance(value, int) else len(value), shape.metadata
    if not limits.get("min", size) <= size <= limits.get("max", size):
        raise Breach(f"{name} = {text!r} is out of range")
    # Users choose instance types, and AWS adds new ones faster than models are published.
    if "enum" in limits and value not in limits["enum"] and shape.name != "InstanceType":
        raise Breach(f"{name} = {text!r} is none of {limits['enum']}")
    if not _matches(limits.get("pattern"), text):
        raise Breach(f"{name} = {text!r} does not match {limits['pattern']}")
    return value


def _matches(pattern, text):
    try:
        return pattern is None or re.fullmatch(pattern, text) is not None
    except re.error:  # Some patterns use Java's character classes.
        return True


def check_filters(operation, filters):
    """Filter names are listed only in the prose of the model."""
    members = operation.input_shape.members
    prose = members["Filters" if "Filters" in members else "Filter"].documentation
    for name in (each["Name"] for each in filters):
        if f"<code>{'tag' if name.startswith('tag:') else name + '<'}" not in prose:
            raise Breach(f"{operation.name} has no filter {name}")


def reply(operation, result):
    shape, name = operation.output_shape, operation.name
    body = _write(shape, result or {}) if shape else ""
    if shape and (wrapper := shape.serialization.get("resultWrapper")):
        body = f"<{wrapper}>{body}</{wrapper}>"
    namespace = operation.metadata["xmlNamespace"]
    return xml(f'<{name}Response xmlns="{namespace}">{body}</{name}Response>')


def _write(shape, value):
    """Keys that start with an underscore are the stand-in's own notes."""
    if shape.type_name == "structure":
        members = ((key, item) for key, item in value.items() if key[0] != "_" and item is not None)
        return "".join(_element(shape.members[key], key, item) for key, item in members)
    if shape.type_name == "list":
        return "".join(_element(shape.member, "member", item) for item in value)
    if shape.type_name == "timestamp":
        return timestamp(value)
    return str(value).lower() if shape.type_name == "boolean" else escape(str(value))


def _element(shape, default_name, value):
    name = shape.serialization.get("name", default_name)
    return f"<{name}>{_write(shape, value)}</{name}>"


def timestamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def xml(body, status=200):
    head = '<?xml version="1.0" encoding="UTF-8"?>\n'
    return Reply(status, head + body, {"Content-Type": "text/xml"})


def error(service, refused):
    if service == "servicequotas":
        return Reply.json({"__type": refused.code, "Message": refused.message}, refused.status)
    body = f"<Error><Code>{refused.code}</Code><Message>{escape(refused.message)}</Message></Error>"
    if service == "ec2":
        body = f"<Response><Errors>{body}</Errors><RequestID>0</RequestID></Response>"
    elif service != "s3":
        body = f"<ErrorResponse>{body}<RequestId>0</RequestId></ErrorResponse>"
    return xml(body, refused.status)
