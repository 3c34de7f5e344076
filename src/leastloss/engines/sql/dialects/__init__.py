"""The engines that a query can be written for."""

from leastloss.engines.sql.dialects.dialect import UNREADABLE, Dialect, Form
from leastloss.engines.sql.dialects.duckdb import DuckDB
from leastloss.engines.sql.dialects.postgres import Postgres
from leastloss.engines.sql.dialects.spark import Spark
from leastloss.engines.sql.dialects.sqlite import SQLite

__all__ = ["DIALECTS", "UNREADABLE", "Dialect", "Form"]

DIALECTS: dict[str, Dialect] = {each.name: each for each in (DuckDB(), Postgres(), Spark(), SQLite())}
