"""The routes for monitoring, the back-test, the report, the audit log, erasure and keys."""

from service.api.call import HTML, IDEMPOTENCY_HEADER, Call, Reply, json_reply
from service.api.queries import PagedByNumber
from service.api.routes import Routes
from service.domain.access import ApiKey, AuditEntry, IssuedKey
from service.domain.oversight.backtest import Backtest
from service.domain.oversight.monitoring import Monitoring
from service.reports.oversight_page import oversight_page
from service.store.paging import Page
from service.workflows.access import keys
from service.workflows.oversight import audit
from service.workflows.oversight.erase import EraseValidationSchema, Erasure, erase
from service.workflows.oversight.monitoring import (
    PeriodValidationSchema,
    WindowValidationSchema,
    monitor,
)
from service.workflows.oversight.repayment import BacktestValidationSchema, read_backtest
from service.workflows.oversight.report import oversight_report

routes = Routes("oversight")


@routes.on("GET", "/v1/monitoring", "read", query=WindowValidationSchema)
def monitoring(call: Call) -> Monitoring:
    """Drift, decision rates and rates by group."""
    return monitor(call.installation, **call.query)


@routes.on("GET", "/v1/backtest", "read", query=BacktestValidationSchema)
def backtest(call: Call) -> Backtest:
    """The risk that recorded decisions predicted, against the defaults that followed."""
    return read_backtest(call.installation, **call.query)


@routes.on("GET", "/v1/report", "read", query=PeriodValidationSchema, replies={200: HTML})
def report(call: Call) -> Reply:
    """The oversight report for a period, as one HTML page."""
    page = oversight_page(oversight_report(call.installation, **call.query))
    return Reply(page.encode(), media_type="text/html; charset=utf-8")


@routes.on("GET", "/v1/audit", "read", query=PagedByNumber)
def audit_log(call: Call) -> Page[AuditEntry]:
    """Who changed what, newest first."""
    return audit.audit_log(call.installation, **call.query)


@routes.on(
    "POST", "/v1/admin/erase", "admin", body=EraseValidationSchema, headers=IDEMPOTENCY_HEADER
)
def erase_applicant(call: Call) -> Erasure:
    """Erase an application, a person or one decision, from all that is stored."""
    request = call.change_request("erasures", body := call.json())
    return erase(request, body)


@routes.on("GET", "/v1/admin/keys", "admin")
def list_keys(call: Call) -> Page[ApiKey]:
    """Every stored key, without its secret."""
    return Page(keys.list_keys(call.installation), None)


@routes.on(
    "POST", "/v1/admin/keys", "admin", body=keys.KeyValidationSchema, replies={201: IssuedKey}
)
def create_key(call: Call) -> Reply:
    """Make a key. Its secret is in this reply, as `key`, and nowhere else."""
    return json_reply(keys.create_key(call.change_request(), call.json()), 201)


@routes.on("DELETE", "/v1/admin/keys/<id>", "admin")
def revoke_key(call: Call, id: str) -> None:
    """Revoke a key, on every replica."""
    keys.revoke_key(call.change_request(), id)
