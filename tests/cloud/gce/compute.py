"""What all Compute Engine collections share: operations, request IDs, paging and references."""

import base64
import itertools
import re
import uuid
from collections import defaultdict

from .catalog import GLOBAL, LINK, QUOTA_NAMES, REGIONAL, ZONAL, name_of, path_of
from .errors import Failed, Refused, not_found, not_ready, require


class Compute:
    def __init__(self, cloud):
        self.cloud = cloud
        self.collections = {}
        self.operations = {}
        self.busy = set()  # paths that an operation is working on
        self.wait_seconds = 120  # the longest that `wait` blocks
        self._by_request_id = {}
        self._failures = []
        self._ids = itertools.count(1000)

    def next_id(self):
        return str(next(self._ids))

    def fingerprint(self):
        return base64.b64encode(self.next_id().zfill(8).encode()).decode()

    def fail_next(self, kind, code, message, status=400):
        """Make the next operation on this kind finish with an error, and change nothing."""
        self._failures.append((kind, Failed(status, code, message)))

    def planned_failure(self, kind):
        for failure in self._failures:
            if failure[0] == kind:
                self._failures.remove(failure)
                return failure[1]
        return None

    def charge(self, **amounts):
        for metric, amount in amounts.items():
            if not self.cloud.fits(metric, amount):
                name, limit = QUOTA_NAMES[metric][0], self.cloud.quotas[metric].limit
                message = f"Quota '{name}' exceeded.  Limit: {limit:.1f} in region us-west2."
                raise Failed(403, "QUOTA_EXCEEDED", message)

    def call(self, method, path, query, body):
        _, name, verb = method.id.split(".")
        if name.endswith("Operations") and verb == "wait":
            return self._wait(path.removesuffix("/wait"))
        if name not in self.collections:
            return self.cloud.catalog.get(name, path)
        collection = self.collections[name]
        if not path.startswith(collection.path):
            raise Refused(400, "invalid", f"Invalid value for field 'zone' or 'region' in {path}.")
        request_id = query.get("requestId")
        if request_id in self._by_request_id:
            return self._by_request_id[request_id]
        if verb == "list":
            return self.page(list(collection.items.values()), query, "items")
        if verb == "insert":
            reply = collection.insert(body)
        else:
            item = collection.get(path.removesuffix(f"/{verb}").removesuffix("/serialPort"))
            handler = getattr(collection, "on_" + re.sub("([A-Z])", r"_\1", verb).lower())
            reply = handler(item, body | query)
        if request_id:
            require(uuid.UUID(request_id).int, "The request ID must not be zero.")
            self._by_request_id[request_id] = reply
            reply["clientOperationId"] = request_id
        return reply

    def page(self, items, query, field):
        assert "filter" not in query, "the stand-in does not know filters"
        size = min(int(query.get("maxResults", 500)), self.cloud.page_size)
        items = sorted(items, key=lambda item: item["name"])
        items = [item for item in items if item["name"] > query.get("pageToken", "")]
        reply = {field: items[:size]} if items else {}
        return reply | ({"nextPageToken": items[size - 1]["name"]} if len(items) > size else {})

    def operation(self, collection, name, verb, finish, undo=None, latency=None):
        """Start an operation whose outcome `finish` decides, by returning or raising `Failed`."""
        target = f"{collection.path}/{name}"
        identifier = self.next_id()
        path = f"{collection.scope}/operations/operation-{identifier}"
        operation = {"kind": "compute#operation", "id": identifier, "name": name_of(path)}
        operation |= {"operationType": verb, "status": "RUNNING", "progress": 0}
        operation |= {"targetLink": LINK + target, "selfLink": LINK + path}
        if collection.scope != GLOBAL:
            operation[{REGIONAL: "region", ZONAL: "zone"}[collection.scope]] = (
                LINK + collection.scope
            )
        self.operations[path] = operation
        self.busy.add(target)

        def end():
            self.busy.discard(target)
            operation.update(status="DONE", progress=100)
            try:
                if failure := self.planned_failure(collection.kind):
                    raise failure
                finish()
            except Failed as failure:
                operation.update(error=failure.errors(), httpErrorStatusCode=failure.status)
                if undo:
                    undo()

        self.cloud.after(latency or collection.kind, end)
        return operation

    def _wait(self, path):
        if path not in self.operations:
            raise not_found(path)
        operation = self.operations[path]
        self.cloud.wait_until(lambda: operation["status"] == "DONE", self.wait_seconds)
        return operation


class Collection:
    """One kind of resource. Subclasses vet new items and add `on_<verb>` methods."""

    name: str  # in the API
    kind: str  # in the inventory
    scope: str
    create_latency = None  # if it is not that of `kind`

    def __init__(self, compute):
        self.compute, self.cloud = compute, compute.cloud
        self.path = f"{self.scope}/{self.name}"
        self.items = {}
        self.users = defaultdict(set)  # name of an item: paths of those that refer to it
        self._references = {}
        compute.collections[self.name] = self

    def sibling(self, name):
        return self.compute.collections[name]

    def vet(self, item):
        """Refuse a bad item; else fill in what the server adds."""

    def admit(self, item):
        """Take quota and addresses, or raise `Failed`."""

    def created(self, item):
        """The operation that inserted the item has finished."""

    def references(self, item):
        """Links to what may not be deleted while the item exists."""
        return []

    def get(self, link):
        path = path_of(link)
        if path != f"{self.path}/{name_of(path)}" or name_of(path) not in self.items:
            raise not_found(path)
        return self.items[name_of(path)]

    def ready(self, link):
        item = self.get(link)
        if path_of(link) in self.compute.busy:
            raise not_ready(path_of(link))
        return item

    def add(self, item):
        self.admit(item)
        item |= {"id": self.compute.next_id(), "selfLink": f"{LINK}{self.path}/{item['name']}"}
        self.items[item["name"]] = item
        self.link(item)
        return item

    def link(self, item):
        self._unlink(item)
        self._references[item["name"]] = self.references(item)
        for link in self._references[item["name"]]:
            self._users_of(link).add(path_of(item["selfLink"]))

    def drop(self, item):
        if self.items.pop(item["name"], None):
            self._unlink(item)

    def _unlink(self, item):
        for link in self._references.pop(item["name"], []):
            self._users_of(link).discard(path_of(item["selfLink"]))

    def _users_of(self, link):
        *_, collection, name = link.split("/")
        return self.sibling(collection).users[name]

    def insert(self, item):
        name = item.get("name")
        require(name, "Required field 'resource.name' not specified")
        if name in self.items:
            message = f"The resource '{self.path}/{name}' already exists"
            raise Refused(409, "alreadyExists", message)
        self.vet(item)
        try:
            self.add(item)
        except Failed as error:
            failure = error

            def fail():
                raise failure

            return self.compute.operation(self, name, "insert", fail, latency="refusal")
        finish, undo = lambda: self.created(item), lambda: self.drop(item)
        return self.compute.operation(self, name, "insert", finish, undo, self.create_latency)

    def change(self, item, verb, finish, latency="change"):
        self.ready(item["selfLink"])
        return self.compute.operation(self, item["name"], verb, finish, latency=latency)

    def in_use(self, item):
        users = self.users[item["name"]]
        used = f"The {self.kind} resource '{path_of(item['selfLink'])}'"
        return users and f"{used} is already being used by '{min(users)}'"

    def on_get(self, item, _):
        return item

    def on_delete(self, item, _):
        # Networks report their users only inside the operation.
        if self.kind != "network" and (message := self.in_use(item)):
            raise Refused(400, "resourceInUseByAnotherResource", message)

        def finish():
            if message := self.in_use(item):
                raise Failed(400, "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE", message)
            self.drop(item)

        return self.change(item, "delete", finish, self.kind)

    def on_set_labels(self, item, request):
        check_fingerprint(request.get("labelFingerprint"), item["labelFingerprint"])
        check_labels(request.get("labels", {}))
        new = {"labels": request.get("labels", {}), "labelFingerprint": self.compute.fingerprint()}
        return self.change(item, "setLabels", lambda: item.update(new))


def check_fingerprint(given, current):
    if given != current:
        raise Refused(
            412, "conditionNotMet", "Supplied fingerprint does not match the current one."
        )


def check_labels(labels):
    require(len(labels) <= 64, "At most 64 labels are allowed.")
    for key, value in labels.items():
        require(re.fullmatch("[a-z][-_a-z0-9]{0,62}", key), f"Invalid label key '{key}'.")
        require(re.fullmatch("[-_a-z0-9]{0,63}", value), f"Invalid label value '{value}'.")
