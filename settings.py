"""Settings, read from `GLASSGRAPH_*` environment variables."""

from pathlib import Path

from platformdirs import user_data_path
from pydantic import Field, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from .errors import GlassgraphError


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="GLASSGRAPH_", env_ignore_empty=True, frozen=True)

    home: Path = Field(default_factory=lambda: user_data_path("glassgraph", appauthor=False))
    """Holds stored bundles, fitted gates and the cache."""
    data: Path | None = None
    """A folder that holds public data sets. It is only read."""
    downloads: Path | None = None
    """Where downloaded data sets are kept; by default, in the user's cache folder."""
    offline: bool = False
    """Never download."""
    memory_mb: PositiveInt = 256
    """Working memory for one batch of an explanation; larger jobs run in chunks."""
    max_work: PositiveInt = 200_000_000_000
    """The most values that one explanation may compute, over all its model runs."""
    read_only: bool = False
    """For public demos: visitors can look and explain, but neither upload, train nor store."""
    upload_mb: PositiveInt = 200
    """The largest request that the server reads, and so the largest upload."""
    queue_limit: PositiveInt = 64
    """How many unfinished jobs of each priority there may be. Past it, the answer is "busy"."""

    @property
    def bundles(self) -> Path:
        return self.home / "bundles"

    @property
    def gates(self) -> Path:
        return self.home / "gates"

    @property
    def cache(self) -> Path:
        return self.home / "cache"


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        problem = error.errors()[0]
        variable = f"GLASSGRAPH_{str(problem['loc'][0]).upper()}"
        raise GlassgraphError(f"{variable} is {problem['input']!r}. {problem['msg']}.") from None
