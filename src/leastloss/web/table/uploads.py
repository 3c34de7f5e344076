"""The tables in the folder, and those that a browser adds to it."""

import filecmp
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from leastloss.server.pages.replies import Reply, refusal
from leastloss.utils import InputError
from leastloss.web.folder import PRIVATE, Folder, safe_name

LARGEST_UPLOAD = 500 * 10**6
_TABLE_NAME = re.compile(
    r".+\.(csv|tsv|txt|parquet|pq|jsonl|ndjson|json|xlsx|xlsm|xls|ods|arrow|feather|sas7bdat|xpt|sav|dta)"
    r"(\.(gz|bz2|xz|zst|zip))?|.+\.zip",
    re.IGNORECASE,
)


def tables_in(folder: Folder) -> list[str]:
    """Return the names of the files that may be tables, the newest first."""
    return [path.name for path in folder.files() if _TABLE_NAME.fullmatch(path.name)]


def too_large() -> InputError:
    """Return the refusal of an upload that is past the limit."""
    return InputError(
        "over_limit", "An upload may hold {limit} MB at most. Copy a larger file into the folder, and reload the page."
    ).format(limit=LARGEST_UPLOAD // 10**6)


async def upload(request: Request) -> Response:
    """Add the request's body to the folder as a file, and reply with its name as the value of the field `file`."""
    try:
        return Reply(values={"file": (await _received(request, request.app.state.folder)).name}).response()
    except ClientDisconnect:
        return Response(status_code=400)
    except InputError as error:
        return refusal(error).response(413 if error.code == "over_limit" else 200)


async def _received(request: Request, folder: Folder) -> Path:
    name = "".join(safe_name(wanted := request.query_params.get("name", "")))
    if not _TABLE_NAME.fullmatch(name):
        raise InputError(
            "unsupported", "{name!r} is not named as a table is. Choose a CSV, Excel, Parquet or JSON file."
        ).format(name=wanted)
    if int(request.headers.get("content-length", 0)) > LARGEST_UPLOAD:
        raise too_large()
    with folder.writing():
        folder.path(PRIVATE).mkdir(exist_ok=True)
        with TemporaryDirectory(prefix=".upload-", dir=folder.path(PRIVATE)) as scratch:
            with (received := Path(scratch, "file")).open("wb") as file:
                async for chunk in request.stream():
                    if file.tell() + len(chunk) > LARGEST_UPLOAD:
                        raise too_large()
                    file.write(chunk)
            if name in tables_in(folder) and filecmp.cmp(received, folder.file(name), shallow=False):
                return folder.file(name)
            return received.replace(folder.claim(name))
