"""Arguments and options that several commands share."""

from typing import Annotated

from typer import Argument, Option

_TABLES = "CSV, TSV or Parquet, gzipped or not; - for standard input."

PolicyFile = Annotated[
    str, Argument(metavar="POLICY", help="A policy file, or a problem file that states its likelihoods.")
]
Data = Annotated[list[str], Argument(metavar="DATA", help=_TABLES)]
Json = Annotated[bool, Option("--json", help="Print the summary as JSON.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The text encoding of DATA, such as cp949.")]
Decimal = Annotated[str | None, Option(metavar=".|,", help="The mark that starts the decimals in DATA.")]
Dates = Annotated[str | None, Option(metavar="dmy|mdy|ymd", help="The order of day, month and year in DATA.")]
