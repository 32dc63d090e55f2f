"""The base of what is stored as JSON or YAML."""

from pydantic import BaseModel, ConfigDict


class Strict(BaseModel):
    """A typed record that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")
