"""Shunt's errors. The command line prints them and the server renders them in the agent's dialect."""


class ShuntError(Exception):
    """Something the user can act on. The message names the cause and the next step."""

    status = 500
    code = "shunt_error"


class BadInput(ShuntError):
    """A request, file or argument that cannot be used as it is."""

    status = 400
    code = "invalid_request"


class ContextOverflow(BadInput):
    code = "context_length_exceeded"


class Unauthorized(ShuntError):
    status = 401
    code = "invalid_api_key"


class BudgetSpent(ShuntError):
    status = 402
    code = "insufficient_quota"


class Forbidden(ShuntError):
    status = 403
    code = "forbidden"


class NotFound(ShuntError):
    status = 404
    code = "not_found"


class TooLarge(ShuntError):
    status = 413
    code = "request_too_large"


class UpstreamDown(ShuntError):
    """The provider could not be reached, or its reply broke off."""

    status = 502
    code = "upstream_unavailable"


class LedgerUnavailable(ShuntError):
    status = 503
    code = "ledger_unavailable"


class TeamUnavailable(ShuntError):
    status = 503
    code = "team_unavailable"


class NotAMember(TeamUnavailable):
    pass
