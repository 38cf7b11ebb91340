"""Prints a Parquet file's column types and rows as JSON, as Apache Arrow reads them."""

import json
import sys

from pyarrow import parquet

table = parquet.read_table(sys.argv[1])
types = {field.name: str(field.type) for field in table.schema}
print(json.dumps({"types": types, "rows": table.to_pylist()}, default=str))
