"""Who is calling: logins and their tokens, service accounts, and each machine's metadata."""

import re
import secrets

from ..wire import Reply
from .catalog import PROJECT
from .errors import Refused, require

OPERATOR = "user:operator@example.com"
STORAGE_SCOPES = {
    f"https://www.googleapis.com/auth/{scope}"
    for scope in ("cloud-platform", "devstorage.read_write", "devstorage.full_control")
}


class Tokens:
    def __init__(self, cloud):
        self.cloud = cloud
        self.refresh_token = secrets.token_hex(8)
        self.life = 3600
        self.issued = {}  # token: (principal, end of its life)

    def login_file(self):
        """What `gcloud auth application-default login` leaves behind."""
        login = {"type": "authorized_user", "client_id": "test", "client_secret": "test"}
        return login | {"refresh_token": self.refresh_token, "token_uri": f"{self.cloud.url}/token"}

    def issue(self, principal):
        token = "stand-in." + secrets.token_urlsafe(24)
        self.issued[token] = (principal, self.cloud.now() + self.life)
        return Reply.json({"access_token": token, "expires_in": self.life, "token_type": "Bearer"})

    def exchange(self, request):
        if request.json().get("refresh_token") == self.refresh_token:
            return self.issue(OPERATOR)
        reason = {
            "error": "invalid_grant",
            "error_description": "Token has been expired or revoked.",
        }
        return Reply.json(reason, 400)

    def principal(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        principal, end = self.issued.get(token, (None, 0))
        if end < self.cloud.now():
            raise Refused(401, "authError", "Request had invalid authentication credentials.")
        return principal


class Accounts:
    """Service accounts. Other services learn of a new one only after a while."""

    def __init__(self, cloud):
        self.cloud = cloud
        self.items = {}
        self.lag = 0  # how many times another service will still deny that an account exists
        self.listed_after_deletion = 0  # seconds
        self._spread = set()
        self._deleted = {}  # email: (account, until when it is listed)

    def is_known(self, email):
        if email in self.items and self.lag > 0:
            self.lag -= 1
            return False
        return email in self.items and email in self._spread

    def call(self, method, query, body):
        verb, email = method.id.split(".")[-1], method.path["name"].split("/")[-1]
        if verb == "create":
            return self.create(body["accountId"], body.get("serviceAccount", {}))
        if verb == "list":
            size = min(int(query.get("pageSize", 20)), 100, self.cloud.page_size)
            now = self.cloud.now()
            listed = {
                key: old for key, (old, end) in self._deleted.items() if now < end
            } | self.items
            emails = [key for key in sorted(listed) if key > query.get("pageToken", "")]
            reply = {"accounts": [listed[key] for key in emails[:size]]} if emails else {}
            return reply | ({"nextPageToken": emails[size - 1]} if len(emails) > size else {})
        if email not in self.items:
            raise Refused(404, "notFound", "Unknown service account")
        if verb == "get":
            return self.items[email]
        assert verb == "delete", f"the stand-in does not know {method.id}"
        self._deleted[email] = (
            self.items.pop(email),
            self.cloud.now() + self.listed_after_deletion,
        )
        self._spread.discard(email)
        self.cloud.buckets.forget_account(email)
        return {}

    def create(self, name, fields):
        require(re.fullmatch("[a-z][-a-z0-9]{4,28}[a-z0-9]", name), f"Invalid account ID {name}.")
        require(len(fields.get("description", "").encode()) <= 256, "The description is too long.")
        require(len(fields.get("displayName", "").encode()) <= 100, "The display name is too long.")
        email = f"{name}@{PROJECT}.iam.gserviceaccount.com"
        if email in self.items:
            raise Refused(409, "alreadyExists", f"Service account {name} already exists.")
        account = {"name": f"projects/{PROJECT}/serviceAccounts/{email}", "email": email}
        self.items[email] = fields | account | {"uniqueId": self.cloud.compute.next_id()}
        self.cloud.after("service-account", lambda: self._spread.add(email))
        return self.items[email]


def answer_metadata(cloud, vm, request):
    if request.headers.get("Metadata-Flavor") != "Google":
        return Reply(403, "Missing Metadata-Flavor:Google header.")
    key = request.path.removeprefix("/computeMetadata/v1/instance/")
    if key == "service-accounts/default/token" and vm.identity in cloud.accounts.items:
        return cloud.tokens.issue(principal_of(cloud, vm))
    values = {
        "name": vm.name,
        "network-interfaces/0/ip": vm.address,
        "network-interfaces/0/ip-aliases/": "0\n" if vm.pod_block else "",
        "network-interfaces/0/ip-aliases/0": vm.pod_block,
        "attributes/startup-script": vm.boot_script,
    } | {f"attributes/{name}": value for name, value in vm.metadata.items()}
    return Reply(404, "not found") if values.get(key) is None else Reply(200, values[key])


def principal_of(cloud, vm):
    """A token is worth nothing to storage unless the machine's access scopes include it."""
    accounts = cloud.instances.items[vm.name].get("serviceAccounts", [])
    in_scope = any(STORAGE_SCOPES & set(account.get("scopes", [])) for account in accounts)
    return f"serviceAccount:{vm.identity}" if in_scope else "nobody"
