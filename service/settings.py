"""The environment variables that every command reads."""

from dataclasses import dataclass, field

from environs import EnvError, FileAwareEnv, validate

from service.domain.errors import Invalid


@dataclass(frozen=True)
class Settings:
    database_url: str = field(default="sqlite:///creditline.db", repr=False)
    admin_key: str | None = field(default=None, repr=False)
    retention_months: int = 25
    job_lease_seconds: float = 15
    log_level: str = "info"


def read_settings() -> Settings:
    env, default = FileAwareEnv(prefix="CREDITLINE_", strip_whitespace=True), Settings()
    try:
        settings = Settings(
            env.str("DATABASE_URL", "") or default.database_url,
            env.str("ADMIN_KEY", "") or None,
            env.int("RETENTION_MONTHS", default.retention_months, validate=validate.Range(0, 1200)),
            env.float("JOB_LEASE_SECONDS", default.job_lease_seconds, validate=validate.Range(1)),
            env.str(
                "LOG_LEVEL",
                default.log_level,
                validate=validate.OneOf(["info", "warning", "error"]),
            ),
        )
    except (EnvError, ValueError) as error:
        raise Invalid("bad_setting", str(error)) from None
    key = settings.admin_key
    if key and (len(key) < 16 or not (key.isascii() and key.isprintable())):
        raise Invalid("bad_setting", "CREDITLINE_ADMIN_KEY must be 16 or more ASCII characters.")
    return settings
