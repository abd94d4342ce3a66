"""The settings of `router.yaml` and of the process, with their defaults."""

from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta

from shunt.routing.settings import RoutingSettings, Section

Positive: TypeAlias = Annotated[float, Meta(gt=0)]
Dollars: TypeAlias = Annotated[float, Meta(ge=0)]

CHEAPEST = "cheapest"


class SandboxSettings(Section, frozen=True):
    enabled: bool = True
    """Whether tests run in the sandbox."""
    network: bool = False
    """Whether tests may reach the network and this machine's services."""
    writable: tuple[str, ...] = ()
    """Paths that tests may really write to. Their other writes are thrown away or refused."""


class CaptureSettings(Section, frozen=True):
    work_dir: str | None = None
    """The repository to check, if it is not the one that Shunt starts in."""
    work_dirs: dict[str, str] = {}
    """The repository to check for each agent, by the agent's name. It overrides `work_dir` and `--work-dir`."""
    trust_launch_dir: bool = True
    """Whether Shunt may run the tests of the repository that it starts in."""
    command: str | None = None
    """A shell command to run instead of the test suites that Shunt detects."""
    checks: tuple[str, ...] = ()
    """Extra shell commands, such as a linter. Their errors before and after a turn are compared."""
    verify_timeout_seconds: Positive = 1800
    """The time limit for the tests. A slower run gives no verdict."""
    rerun_confirmations: Annotated[int, Meta(ge=0)] = 2
    """How many times a failing test is run again to rule out flakiness."""
    max_snapshots_mb: Annotated[int, Meta(ge=1)] = 2048
    """The disk space for the snapshots of all repositories together."""
    sandbox: SandboxSettings = SandboxSettings()


class BudgetSettings(Section, frozen=True):
    max_session_usd: Dollars | None = None
    """The most that one session may spend, in US dollars."""
    max_daily_usd: Dollars | None = None
    """The most that all sessions together may spend in a local day, in US dollars."""


class UpstreamSettings(Section, frozen=True):
    ping_seconds: Positive = 15
    """After this long with nothing to pass on, Shunt pings the agent so that it does not give up."""
    stall_seconds: Positive = 600
    """A provider that sends nothing for this long is taken to be down."""


class JudgeSettings(Section, frozen=True):
    """What judges each turn's depth. It is off without a `model` or a `url`, since its accuracy is unmeasured."""

    url: str | None = None
    """The address of an outside service that rates how hard each prompt is. Redacted prompts are sent to it."""
    model: str | None = None
    """The model that rates how hard each prompt is: `cheapest`, a model of the pool, or with `url`, that service's
    model. With neither setting, prompts are not rated."""
    api_key_env_var: str | None = None
    """The name of the variable that holds the key for `url`."""
    max_effort: Literal["low", "medium", "high", "xhigh"] = "xhigh"
    """The highest effort that a hard prompt can be given."""


class CacheSettings(Section, frozen=True):
    keep_warm_minutes: Annotated[float, Meta(ge=0, le=1440)] = 20
    """For how long into a pause Shunt keeps the provider's prompt cache from expiring. 0 turns that off."""


class RouterSettings(RoutingSettings, frozen=True):
    capture: CaptureSettings = CaptureSettings()
    budget: BudgetSettings = BudgetSettings()
    judge: JudgeSettings = JudgeSettings()
    cache: CacheSettings = CacheSettings()
    upstream: UpstreamSettings = UpstreamSettings()
    repositories: dict[str, Any] = {}
    """Settings that differ for one repository, by its path."""


class Settings(Section, frozen=True):
    """Everything that a flag or a variable can set. Only `router` can also come from a file."""

    router: RouterSettings = RouterSettings()
    host: str = "127.0.0.1"
    """The address that `shunt start` listens on."""
    port: Annotated[int, Meta(ge=0, le=65535)] = 8080
    """The port that `shunt start` listens on."""
    idle_seconds: Positive = 900
    """The idle seconds after which a session closes."""
    log_level: Literal["debug", "info", "warning", "error", "critical"] = "info"
    """How much is logged."""


def by_dotted_key(section: Section, prefix: str = "") -> dict[str, object]:
    values: dict[str, object] = {}
    for name in section.__struct_fields__:
        value = getattr(section, name)
        values |= by_dotted_key(value, f"{prefix}{name}.") if isinstance(value, Section) else {prefix + name: value}
    return values
