"""Error responses, in the format of the API that a request was sent to: ours, OpenAI's or Perspective's."""

from collections.abc import Mapping

from starlette.responses import Response

from ..errors import InputError
from .responses import AsciiJSONResponse

# Google's name for each status. Any other has `INVALID_ARGUMENT`.
GOOGLE_STATUSES = {
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    405: "UNIMPLEMENTED",
    408: "DEADLINE_EXCEEDED",
    429: "RESOURCE_EXHAUSTED",
}
INVALID_KEY_DETAIL = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"}


class PerspectiveError(InputError):
    """Raised for a request that Perspective would refuse with status 400.

    Args:
        error_type: The cause, as Perspective's `errorType` names it.
        fields: What else the error's detail holds.
    """

    def __init__(self, message: str, error_type: str = "INVALID_REQUEST", **fields: object) -> None:
        super().__init__(message)
        self.detail = {
            "@type": "type.googleapis.com/google.commentanalyzer.v1alpha1.Error",
            "errorType": error_type,
            **fields,
        }

    def response(self) -> Response:
        """Return the error as Perspective sends it."""
        return _google_error(400, str(self), self.detail)


def is_openai_path(path: str) -> bool:
    """Return whether a path belongs to OpenAI's API."""
    return path.startswith("/v1/")


def is_perspective_path(path: str) -> bool:
    """Return whether a path belongs to Perspective's API."""
    return path.startswith(("/v1alpha1/", "/$discovery/"))


def error_response(path: str, status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    """Return an error for a request to `path`. `status` is our API's, which the other two may replace with theirs."""
    if is_openai_path(path):
        return _openai_error(status, message, headers)
    if is_perspective_path(path):
        return _perspective_error(status, message, headers)
    return AsciiJSONResponse({"error": message}, status, headers)


def _openai_error(status: int, message: str, headers: Mapping[str, str] | None) -> Response:
    error = {
        "message": message,
        "type": "server_error" if status >= 500 else "invalid_request_error",
        "param": None,
        "code": "invalid_api_key" if status == 401 else None,
    }
    return AsciiJSONResponse({"error": error}, 400 if status == 422 else status, headers)


def _perspective_error(status: int, message: str, headers: Mapping[str, str] | None) -> Response:
    if status == 401:
        return _google_error(400, f"API key not valid. {message}", INVALID_KEY_DETAIL)
    if status == 413:
        return PerspectiveError(f"Comment text too long. {message}", "COMMENT_TOO_LONG").response()
    if status in (400, 422):
        return PerspectiveError(message).response()
    # Perspective's clients wait and try again after a 429.
    return _google_error(429 if status == 503 else status, message, headers=headers)


def _google_error(
    status: int, message: str, detail: Mapping[str, object] | None = None, headers: Mapping[str, str] | None = None
) -> Response:
    error = {"code": status, "message": message, "status": GOOGLE_STATUSES.get(status, "INVALID_ARGUMENT")}
    if detail is not None:
        error["details"] = [detail]
    return AsciiJSONResponse({"error": error}, status, headers)
