"""S3 with path-style addresses: buckets, conditional writes, multipart uploads, access by role."""

import hashlib
import re
import secrets
from dataclasses import dataclass, field
from email.utils import formatdate
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from ..wire import Reply
from .protocol import Breach, Refused, timestamp, xml
from .records import ACCOUNT, REGION

_SMALLEST_PART = 5 * 2**20


@dataclass
class Object:
    content: bytes
    modified: float

    def __post_init__(self):
        self.etag = f'"{hashlib.md5(self.content).hexdigest()}"'


@dataclass
class Bucket:
    tags: dict
    created: float
    region: str = REGION
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    objects: dict = field(default_factory=dict)
    uploads: dict = field(default_factory=dict)


def locate(request):
    bucket, _, key = request.path[1:].partition("/")
    return bucket, unquote(key)


def _elements(**values):
    return "".join(f"<{name}>{escape(str(value))}</{name}>" for name, value in values.items())


def _tags(document):
    found = document.iterfind(".//{*}Tag")
    return {tag.findtext("{*}Key"): tag.findtext("{*}Value") for tag in found}


def _denied(role, action, arn):
    """To callers of the bucket's own account, S3 names the permission that they lack."""
    caller = f"User: arn:aws:sts::{ACCOUNT}:assumed-role/{role}/instance"
    reason = f"because no identity-based policy allows the {action} action"
    message = f'{caller} is not authorized to perform: {action} on resource: "{arn}" {reason}'
    return Refused("AccessDenied", message, 403)


class S3:
    def init_s3(self):
        self.buckets = {}

    def s3(self, request, role):
        name, key = locate(request)
        action = {"GET": "s3:GetObject", "HEAD": "s3:GetObject", "PUT": "s3:PutObject"}
        arn = f"arn:aws:s3:::{name}/{key}"
        action = action.get(request.method, "other")
        if role and not (key and self.allows(role, action, arn)):
            raise _denied(role, action, arn)
        if not name:
            return self._list_buckets(request.query)
        if request.method == "PUT" and not key and not request.query:
            return self._create_bucket(name, request)
        bucket = self.buckets.get(name)
        if bucket is None:
            raise Refused("NoSuchBucket", "The specified bucket does not exist", 404)
        if bucket.region != REGION:
            raise Refused("PermanentRedirect", "Address the bucket at its own endpoint.", 301)
        if not key:
            return self._bucket(name, bucket, request)
        if role and request.method != "PUT" and key not in bucket.objects:
            raise _denied(role, "s3:ListBucket", f"arn:aws:s3:::{name}")  # No role may list.
        if "uploads" in request.query or "uploadId" in request.query:
            return self._multipart(bucket, key, request)
        return self._object(bucket, key, request)

    def _list_buckets(self, query):
        found = [
            {"_id": name}
            for name, bucket in self.buckets.items()
            if name.startswith(query.get("prefix", ""))
            and query.get("bucket-region", bucket.region) == bucket.region
        ]
        page = self.page(found, query, "names", "continuation-token")
        entries = "".join(f"<Bucket>{_elements(Name=b['_id'])}</Bucket>" for b in page["names"])
        token = page["continuation-token"]
        body = f"<Buckets>{entries}</Buckets>" + (
            _elements(ContinuationToken=token) if token else ""
        )
        return xml(f"<ListAllMyBucketsResult>{body}</ListAllMyBucketsResult>")

    def _create_bucket(self, name, request):
        document = ElementTree.fromstring(request.body)
        if not re.fullmatch(r"[a-z0-9][a-z0-9-]{1,61}[a-z0-9]", name):
            raise Refused("InvalidBucketName", "The specified bucket is not valid.")
        if document.findtext("{*}LocationConstraint") != REGION:
            raise Refused("IllegalLocationConstraintException", "It differs from the endpoint.")
        if name in self.buckets:
            raise Refused("BucketAlreadyOwnedByYou", "You already own it.", 409)
        self.buckets[name] = Bucket(_tags(document), self.now())
        return Reply()

    def _bucket(self, name, bucket, request):
        match request.method, request.query:
            case "GET", {"tagging": _}:
                if not bucket.tags:
                    raise Refused("NoSuchTagSet", "The TagSet does not exist", 404)
                found = (_elements(Key=key, Value=value) for key, value in bucket.tags.items())
                body = "".join(f"<Tag>{tag}</Tag>" for tag in found)
                return xml(f"<Tagging><TagSet>{body}</TagSet></Tagging>")
            case "PUT", {"tagging": _}:
                _require_checksum(request)
                bucket.tags = _tags(ElementTree.fromstring(request.body))
                return Reply(204)
            case "GET", {"list-type": "2"}:
                return self._list_objects(bucket, request.query)
            case "POST", {"delete": _}:
                _require_checksum(request)
                keys = [e.text for e in ElementTree.fromstring(request.body).iterfind(".//{*}Key")]
                for key in keys:
                    bucket.objects.pop(key, None)
                body = "".join(f"<Deleted>{_elements(Key=key)}</Deleted>" for key in keys)
                return xml(f"<DeleteResult>{body}</DeleteResult>")
            case "DELETE", query if not query:
                if bucket.objects:
                    raise Refused("BucketNotEmpty", "The bucket is not empty", 409)
                del self.buckets[name]
                return Reply(204)
        raise Breach(f"unknown request {request.method} {request.target}")

    def _list_objects(self, bucket, query):
        if "delimiter" in query:
            raise Breach("the stand-in lists objects without a delimiter")
        found = [{"_id": key} for key in bucket.objects if key.startswith(query.get("prefix", ""))]
        page = self.page(found, query, "keys", "continuation-token")
        body = ""
        for key in (each["_id"] for each in page["keys"]):
            stored = bucket.objects[key]
            facts = {"Size": len(stored.content), "LastModified": timestamp(stored.modified)}
            body += f"<Contents>{_elements(Key=key, ETag=stored.etag, **facts)}</Contents>"
        if token := page["continuation-token"]:
            body += _elements(IsTruncated="true", NextContinuationToken=token)
        return xml(f"<ListBucketResult>{body}</ListBucketResult>")

    def _object(self, bucket, key, request):
        stored = bucket.objects.get(key)
        if request.method == "DELETE":
            bucket.objects.pop(key, None)
            return Reply(204)
        expected = request.headers.get("If-Match")
        if stored is None and (expected or request.method != "PUT"):
            raise Refused("NoSuchKey", "The specified key does not exist.", 404)
        exists = stored and request.method == "PUT" and request.headers.get("If-None-Match") == "*"
        if exists or (expected and expected != stored.etag):
            raise Refused("PreconditionFailed", "A precondition did not hold", 412)
        if request.method == "PUT":
            bucket.objects[key] = Object(request.body, self.now())
            return Reply(headers={"ETag": bucket.objects[key].etag})
        headers = {"ETag": stored.etag, "Last-Modified": formatdate(stored.modified, usegmt=True)}
        return Reply(200, stored.content, headers)

    def _multipart(self, bucket, key, request):
        if "uploads" in request.query:
            id = secrets.token_hex(8)
            bucket.uploads[id] = {}
            name = "InitiateMultipartUploadResult"
            return xml(f"<{name}>{_elements(UploadId=id)}</{name}>")
        id = request.query["uploadId"]
        if id not in bucket.uploads:
            raise Refused("NoSuchUpload", "The specified upload does not exist.", 404)
        if request.method == "PUT":
            part = bucket.uploads[id][request.query["partNumber"]] = Object(request.body, 0)
            return Reply(headers={"ETag": part.etag})
        uploaded = bucket.uploads.pop(id)
        if request.method == "DELETE":
            return Reply(204)
        numbers = ElementTree.fromstring(request.body).iterfind(".//{*}PartNumber")
        parts = [uploaded[number.text].content for number in numbers]
        if any(len(part) < _SMALLEST_PART for part in parts[:-1]):
            raise Refused("EntityTooSmall", "A part is smaller than the minimum allowed size")
        stored = bucket.objects[key] = Object(b"".join(parts), self.now())
        name = "CompleteMultipartUploadResult"
        return xml(f"<{name}>{_elements(ETag=stored.etag)}</{name}>")


def _require_checksum(request):
    names = [name.lower() for name in request.headers]
    if not any(name == "content-md5" or name.startswith("x-amz-checksum-") for name in names):
        raise Refused("InvalidRequest", "Missing required header for this request: Content-MD5")
