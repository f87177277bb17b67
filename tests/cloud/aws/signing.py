"""Access keys, and the check of a request's Signature Version 4."""

import hashlib
import hmac
import re
import secrets
from dataclasses import dataclass, field
from urllib.parse import quote

from .protocol import Breach, Refused

_AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(?P<key>\w+)/(?P<scope>\d{8}/(?P<region>[\w-]+)/(?P<service>\w+)"
    r"/aws4_request), ?SignedHeaders=(?P<headers>[\w;-]+), ?Signature=(?P<signature>\w+)"
)


@dataclass
class Key:
    role: str | None = None  # None is the operator, who may do everything
    expires: float = float("inf")
    token: str | None = None
    id: str = field(default_factory=lambda: "TEST" + secrets.token_hex(8).upper())
    secret: str = field(default_factory=lambda: secrets.token_hex(18) + "/+Aa")


def authorization(request):
    if match := _AUTHORIZATION.fullmatch(request.headers.get("Authorization", "")):
        return match
    raise Breach(f"{request.method} {request.target} is not signed")


def authenticate(request, keys, now):
    """The key that signed the request."""
    signed = authorization(request)
    service, key = signed["service"], keys.get(signed["key"])
    if key is None or request.headers.get("X-Amz-Security-Token") != key.token:
        code = {"ec2": "AuthFailure", "s3": "InvalidAccessKeyId"}.get(service)
        message = "The security token included in the request is invalid."
        raise Refused(code or "InvalidClientTokenId", message, 403)
    if key.expires <= now:
        code = "RequestExpired" if service == "ec2" else "ExpiredToken"
        raise Refused(code, "The security token included in the request is expired")
    if _signature(request, signed, key.secret) != signed["signature"]:
        raise Refused("SignatureDoesNotMatch", "Check your key and signing method.", 403)
    return key


def _signature(request, signed, secret):
    digest = hashlib.sha256(request.body).hexdigest()
    if signed["service"] == "s3":
        stated = request.headers.get("x-amz-content-sha256")
        if stated not in (digest, "UNSIGNED-PAYLOAD"):
            raise Breach(f"{request.target}: x-amz-content-sha256 is {stated}, not {digest}")
        digest = stated
    names = signed["headers"].split(";")
    for name in map(str.lower, request.headers):
        if (name == "host" or name.startswith("x-amz-")) and name not in names:
            message = "There were headers present in the request which were not signed"
            raise Refused("AccessDenied", f"{message}: {name}", 403)
    query = sorted((quote(key, ""), quote(value, "")) for key, value in request.query.items())
    canonical = [
        request.method,
        request.path,
        "&".join(f"{key}={value}" for key, value in query),
        "".join(f"{name}:{' '.join(request.headers[name].split())}\n" for name in names),
        signed["headers"],
        digest,
    ]
    text = [
        "AWS4-HMAC-SHA256",
        request.headers["X-Amz-Date"],
        signed["scope"],
        hashlib.sha256("\n".join(canonical).encode()).hexdigest(),
    ]
    key = f"AWS4{secret}".encode()
    for part in [*signed["scope"].split("/"), "\n".join(text)]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()
