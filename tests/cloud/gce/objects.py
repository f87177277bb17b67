"""Cloud Storage's XML API, as far as the command and the boot script use it."""

import hashlib
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import formatdate
from urllib.parse import unquote
from xml.sax.saxutils import escape

from ..wire import Reply
from .errors import Refused


@dataclass
class Object:
    content: bytes
    generation: str
    time: float
    etag: str

    def headers(self):
        modified = formatdate(self.time, usegmt=True)
        return {"ETag": self.etag, "x-goog-generation": self.generation, "Last-Modified": modified}


def bucket_and_key(request):
    bucket, _, key = request.path[1:].partition("/")
    return unquote(bucket), unquote(key)


def store(cloud, bucket, key, content):
    etag = f'"{hashlib.md5(content, usedforsecurity=False).hexdigest()}"'
    bucket.objects[key] = Object(content, cloud.compute.next_id(), cloud.now(), etag)
    return bucket.objects[key]


def xml(root, inner, headers=None):
    return Reply(200, f"<{root}>{inner}</{root}>", headers or {})


def answer_object(cloud, principal, request):
    name, key = bucket_and_key(request)
    if name not in cloud.buckets.items:
        raise Refused(404, "NoSuchBucket", "The specified bucket does not exist.")
    bucket = cloud.buckets.items[name]
    current = bucket.objects.get(key)
    needed = {
        "GET": ["get" if key else "list"],
        "HEAD": ["get"],
        "DELETE": ["delete"],
    }.get(request.method, ["create", "delete"] if current else ["create"])
    is_early = cloud.now() < bucket.granted_from.get(principal, 0)
    for permission in needed:
        if is_early or not bucket.allows(principal, permission, key):
            raise Refused(403, "AccessDenied", f"{principal} lacks storage.objects.{permission}.")
    expected = request.headers.get("x-goog-if-generation-match")
    if expected is not None and expected != (current.generation if current else "0"):
        raise Refused(412, "PreconditionFailed", "A precondition did not hold.")
    if not key:
        return listing(cloud, bucket, request.query)
    if "uploads" in request.query or "uploadId" in request.query:
        return multipart(cloud, bucket, key, request)
    if request.method == "PUT":
        return Reply(200, b"", store(cloud, bucket, key, request.body).headers())
    if not current:
        raise Refused(404, "NoSuchKey", "The specified key does not exist.")
    if request.method == "DELETE":
        del bucket.objects[key]
        return Reply(204)
    assert "Range" not in request.headers, "the stand-in does not know ranges"
    return Reply(200, current.content, current.headers())


def listing(cloud, bucket, query):
    prefix, delimiter = query.get("prefix", ""), query.get("delimiter")
    entries = {}
    for key, item in bucket.objects.items():
        if not key.startswith(prefix):
            continue
        if delimiter and delimiter in key[len(prefix) :]:
            folder = key[: key.index(delimiter, len(prefix)) + 1]
            entries[folder] = f"<CommonPrefixes><Prefix>{escape(folder)}</Prefix></CommonPrefixes>"
            continue
        modified = datetime.fromtimestamp(item.time, UTC).isoformat()
        entries[key] = (
            f"<Contents><Key>{escape(key)}</Key><Size>{len(item.content)}</Size>"
            f"<LastModified>{modified}</LastModified><ETag>{item.etag}</ETag></Contents>"
        )
    after = query.get("continuation-token", query.get("start-after", ""))
    keys, size = sorted(key for key in entries if key > after), cloud.page_size
    page = "".join(entries[key] for key in keys[:size])
    if len(keys) > size:
        page += f"<NextContinuationToken>{escape(keys[size - 1])}</NextContinuationToken>"
    return xml("ListBucketResult", page)


def multipart(cloud, bucket, key, request):
    upload = request.query.get("uploadId")
    if upload is None:
        upload = cloud.compute.next_id()
        bucket.uploads[upload] = {}
        return xml("InitiateMultipartUploadResult", f"<UploadId>{upload}</UploadId>")
    if upload not in bucket.uploads:
        raise Refused(404, "NoSuchUpload", "The requested upload was not found.")
    if request.method == "PUT":
        bucket.uploads[upload][request.query["partNumber"]] = request.body
        return Reply(200, b"", {"ETag": f'"part-{request.query["partNumber"]}"'})
    parts = bucket.uploads.pop(upload)
    if request.method == "DELETE":
        return Reply(204)
    parts = [parts[n] for n in re.findall(r"<PartNumber>(\d+)<", request.body.decode())]
    if any(len(part) < 5 * 2**20 for part in parts[:-1]):
        raise Refused(400, "EntityTooSmall", "Every part but the last needs 5 MiB.")
    item = store(cloud, bucket, key, b"".join(parts))
    return xml("CompleteMultipartUploadResult", f"<ETag>{item.etag}</ETag>", item.headers())
