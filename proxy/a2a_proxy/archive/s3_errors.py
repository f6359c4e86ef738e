"""Says why a request to S3 failed.

obstore has the cause only in the text of an error. That text holds the server's answer, which can quote
an access key's id, a signature or a token, so nothing but the status and the error's code is passed on.
"""

import re

SILENT = "its server did not answer in time. Check the server, `archive.endpoint` and `network.proxy`"
UNCONDITIONAL = (
    "its server does not honour `If-None-Match: *`, so replicas could overwrite each other's segments. "
    "Upgrade it to a version with conditional writes"
)
_KEY = "Check `archive.access_key_id_file` and `secret_access_key_file`, or the AWS_ variables"

# The first pattern that is found in an error explains it.
_CAUSES = {
    r"UnreadableAccessKey": "`archive.access_key_id_file` or `secret_access_key_file` cannot be read",
    r"Missing (AccessKeyId|SecretAccessKey)": "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    r"/latest/api/token|/latest/meta-data/": (
        "it has no credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give the workload a role"
    ),
    r"Error performing POST|Failed to read (EKS )?token file|/v[12]/credentials": (
        "the workload's identity was not exchanged for credentials. Check its role, and the way to STS"
    ),
    r"<Code>NoSuchBucket<": "the bucket does not exist. Create it, or correct `archive.url`",
    r"<Code>(InvalidAccessKeyId|InvalidToken|ExpiredToken)<": f"the server refuses the access key. {_KEY}",
    r"<Code>SignatureDoesNotMatch<": f"the secret is not that of the access key. {_KEY}",
    r"<Code>RequestTimeTooSkewed<": "this machine's clock is far from the server's. Set it",
    r"<Code>(AuthorizationHeaderMalformed|PermanentRedirect)<|redirect without LOCATION": (
        "the bucket is in another region. Set `archive.region`"
    ),
    r"status code: 407|Tunnel|ProxyAuth": "the egress proxy is down or refuses. Check `network.proxy`",
    r"status code: 40[13]": (
        "access is denied. A proxy needs s3:ListBucket, s3:GetObject, s3:PutObject and s3:DeleteObject"
    ),
    r"status code: 409": "another write of the same object was under way. Try again",
    r"status code: 501": UNCONDITIONAL,
    r"status code: (429|5)": "its server is failing or overloaded",
    r"status code: ": "its server refused the request. Check that `archive.endpoint` is that of an S3 API",
    r"InvalidCertificate": "its server's certificate is not trusted. Check its name, and `network.ca_file`",
    r"InvalidMessage": "its server does not speak TLS. Check the scheme of `archive.endpoint`",
    r"dns error": "its server's name does not resolve. Check `archive.endpoint` and `archive.region`",
    r"TimedOut|kind: Timeout": SILENT,
    r"kind: (Connect|Request|Interrupted)": (
        "its server cannot be reached. Check the server, `archive.endpoint` and `network.proxy`"
    ),
    r"InvalidPath|EmptySegment|BadSegment": "it holds an object with `//` or `..` in its name. Remove that",
}
_OTHER = "the request failed. Check that `archive.endpoint` is that of an S3 API, and the AWS_ variables"


def explained(error: Exception) -> str:
    cause = next((cause for pattern, cause in _CAUSES.items() if re.search(pattern, str(error))), _OTHER)
    answer = f"{status(error) or ''} {_code(error)}".strip()
    return f"{cause} ({answer})" if answer else cause


def status(error: Exception) -> int | None:
    found = re.search(r"status code: ([0-9]{3})", str(error))
    return int(found[1]) if found else None


def is_absent(error: Exception) -> bool:
    """Tells whether the object is missing. Another 404 means no such bucket, or not an S3 server."""
    return _code(error) == "NoSuchKey"


def _code(error: Exception) -> str:
    found = re.search(r"<Code>([A-Za-z]{1,60})</Code>", str(error))
    return found[1] if found else ""
