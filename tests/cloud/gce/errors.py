"""Refusals in the two spellings of Google's APIs: at once, and inside a finished operation."""

import re

from ..wire import Reply


class Refused(Exception):
    """An error that is the reply to the request itself."""

    def __init__(self, status, reason, message):
        super().__init__(message)
        self.status, self.reason, self.message = status, reason, message

    def reply(self):
        item = {"domain": "global", "reason": self.reason, "message": self.message}
        error = {"code": self.status, "message": self.message, "errors": [item]}
        return Reply.json({"error": error}, self.status)

    def as_failure(self):
        """How a group reports the refusal of one of its members."""
        return Failed(self.status, re.sub("([A-Z])", r"_\1", self.reason).upper(), self.message)

    def status_reply(self):
        """IAM names a status and has no list of errors."""
        names = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED"}
        names |= {404: "NOT_FOUND", 409: "ALREADY_EXISTS", 429: "RESOURCE_EXHAUSTED"}
        status = names.get(self.status, "UNAVAILABLE")
        error = {"code": self.status, "message": self.message, "status": status}
        return Reply.json({"error": error}, self.status)

    def xml_reply(self):
        body = f"<Error><Code>{self.reason}</Code><Message>{self.message}</Message></Error>"
        return Reply(self.status, body, {"Content-Type": "application/xml"})


class Failed(Exception):
    """An error that shows only when the operation has finished, in a reply with status 200."""

    def __init__(self, status, code, message):
        super().__init__(message)
        self.status, self.code, self.message = status, code, message

    def errors(self):
        return {"errors": [{"code": self.code, "message": self.message}]}


def not_found(path):
    return Refused(404, "notFound", f"The resource '{path}' was not found")


def not_ready(path):
    return Refused(400, "resourceNotReady", f"The resource '{path}' is not ready")


def require(condition, message):
    if not condition:
        raise Refused(400, "invalid", message)
