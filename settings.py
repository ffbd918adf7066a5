"""Settings, read from `GLASSGRAPH_*` environment variables."""

from pathlib import Path

from pydantic import PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from .errors import GlassgraphError


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="GLASSGRAPH_", env_ignore_empty=True, frozen=True)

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


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        problem = error.errors()[0]
        variable = f"GLASSGRAPH_{str(problem['loc'][0]).upper()}"
        raise GlassgraphError(f"{variable} is {problem['input']!r}. {problem['msg']}.") from None
