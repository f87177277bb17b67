"""Google's discovery documents as router and judge: no other source says what a valid call is."""

import functools
import importlib.resources
import json
import re
from dataclasses import dataclass

# Google's Rust client adds these to every call; the documents list them without the dollar sign or not at all.
SYSTEM_PARAMETERS = {"$alt", "$apiVersion"}
JSON_TYPES = {
    "string": str,
    "boolean": bool,
    "integer": int,
    "number": (int, float),
    "array": list,
    "object": dict,
}


class Violation(Exception):
    """A request or a reply that the discovery document does not allow."""


@dataclass
class Method:
    """One API method, with the path parameters of the request that selected it."""

    document: "Document"
    spec: dict
    path: dict

    @property
    def id(self):
        return self.spec["id"]

    def check_request(self, query, body):
        parameters = self.document.parameters | self.spec.get("parameters", {})
        for name, value in (self.path | query).items():
            if name in SYSTEM_PARAMETERS:
                continue
            if name not in parameters:
                raise Violation(f"{self.id}: unknown parameter {name}")
            check_text(parameters[name], value, f"{self.id}: parameter {name}")
        for name, parameter in parameters.items():
            if parameter.get("required") and name not in self.path | query:
                raise Violation(f"{self.id}: parameter {name} is required")
        if "request" in self.spec:
            self.document.check(self.spec["request"], body, f"{self.id}: request", sent_to=self.id)
        elif body:
            raise Violation(f"{self.id} takes no body")

    def check_reply(self, body):
        if "response" in self.spec:
            self.document.check(self.spec["response"], body, f"{self.id}: reply")
        elif body:
            raise Violation(f"{self.id} has no reply body")


def check_text(schema, text, place):
    if "enum" in schema and text not in schema["enum"]:
        raise Violation(f"{place}: {text!r} is not one of {schema['enum']}")
    if "pattern" in schema and not re.fullmatch(schema["pattern"], text):
        raise Violation(f"{place}: {text!r} does not match {schema['pattern']}")
    is_number = schema.get("type") == "integer" or schema.get("format") in ("int64", "uint64")
    if is_number and not re.fullmatch(r"-?\d+", text):
        raise Violation(f"{place}: {text!r} is not an integer")


class Document:
    def __init__(self, name):
        folder = importlib.resources.files("googleapiclient") / "discovery_cache" / "documents"
        document = json.loads((folder / f"{name}.v1.json").read_text())
        self.schemas = document["schemas"]
        self.parameters = document["parameters"]
        self.routes = {}
        for spec in methods_of(document):
            path = "/" + document["servicePath"] + spec["path"]
            self.routes.setdefault((spec["httpMethod"], last_word(path)), []).append((path, spec))

    def find(self, verb, path):
        """The method that serves a request. A literal last word wins over a parameter."""
        for word in (last_word(path), None):
            for template, spec in self.routes.get((verb, word), []):
                if match := re.fullmatch(path_pattern(template, spec), path):
                    return Method(self, spec, match.groupdict())
        raise Violation(f"no method is {verb} {path}")

    def check(self, schema, value, place, sent_to=None):
        """Walks a value. `sent_to` names the method when the value is a request, which has extra rules."""
        schema = self.schemas[schema["$ref"]] if "$ref" in schema else schema
        kind = schema.get("type", "any")
        if kind == "any":
            return
        if not isinstance(value, JSON_TYPES[kind]) or (
            isinstance(value, bool) and kind != "boolean"
        ):
            raise Violation(f"{place}: {value!r} is not of type {kind}")
        if kind == "string":
            check_text(schema, value, place)
        elif kind == "array":
            for index, item in enumerate(value):
                self.check(schema["items"], item, f"{place}[{index}]", sent_to)
        elif kind == "object":
            self.check_fields(schema, value, place, sent_to)

    def check_fields(self, schema, value, place, sent_to):
        fields = schema.get("properties", {})
        for name, item in value.items():
            field = fields.get(name, schema.get("additionalProperties"))
            if field is None:
                raise Violation(f"{place}: unknown field {name}")
            if sent_to and field.get("readOnly"):
                raise Violation(f"{place}: field {name} is output only")
            self.check(field, item, f"{place}.{name}", sent_to)
        for name, field in fields.items():
            if sent_to in field.get("annotations", {}).get("required", []) and name not in value:
                raise Violation(f"{place}: field {name} is required")


def methods_of(node):
    yield from node.get("methods", {}).values()
    for child in node.get("resources", {}).values():
        yield from methods_of(child)


def last_word(path):
    word = re.split("[/:]", path)[-1]
    return None if "{" in word else word


def path_pattern(template, spec):
    def parameter(match):
        spans_slashes, name = match.groups()
        pattern = (
            spec["parameters"][name].get("pattern", ".+").strip("^$") if spans_slashes else "[^/]+"
        )
        return f"(?P<{name}>{pattern})"

    return re.sub(r"\{(\+?)(\w+)\}", parameter, template)


@functools.cache
def document(name):
    return Document(name)
