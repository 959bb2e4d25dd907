"""A warehouse's dataset namespace: the naming spec's, or where it has none, other producers'."""

import re
from collections.abc import Mapping

#: Marquez refuses an input whose namespace has any other character, and chokes on such an output.
_NOT_ALLOWED = re.compile(r"[^A-Za-z0-9_\-.:/@+;=]")
_MAX_CHARS = 1024
_SCHEMES = {
    "sqlserver": "mssql",
    "synapse": "sqlserver",
    "fabric": "fabric-warehouse",
    "mariadb": "mysql",
    "watsonx_presto": "presto",
}
_DEFAULT_PORTS = {
    "postgres": "5432",
    "redshift": "5439",
    "mssql": "1433",
    "sqlserver": "1433",
    "mysql": "3306",
}
_REDSHIFT_HOST = re.compile(r"([^.]+)\.[^.]+\.([^.]+)\.redshift(?:-serverless)?\.amazonaws\.com.*")


def dataset_namespace(target: Mapping[str, str]) -> str:
    """`target` is Jinja's `target`, as text."""
    kind = target.get("type", "")
    scheme = _SCHEMES.get(kind, kind)
    if kind == "bigquery":
        return "bigquery"
    if kind == "duckdb":
        # Unresolved, as openlineage-dbt has it. A MotherDuck path can end in a token.
        return f"duckdb://{_without_credentials(target.get('path', ':memory:'))}"
    if kind == "athena":
        return f"awsathena://athena.{target.get('region_name')}.amazonaws.com"
    if kind == "snowflake":
        return f"snowflake://{_snowflake_account(target.get('account', ''))}"
    address = _without_credentials(target.get("host") or target.get("server") or "")
    host = re.sub(r"^\w+://|^tcp:|[;/].*", "", address)
    host, _, port = host.partition(",")
    port = port or target.get("port") or _DEFAULT_PORTS.get(scheme, "")
    if kind == "redshift" and (cluster := _REDSHIFT_HOST.fullmatch(host)):
        host = f"{cluster[1]}.{cluster[2]}"
    elif kind == "fabric":
        host = re.sub(r"\.z\w\w(?=\.datawarehouse\.)", "", host.lower())
    if kind == "databricks" or (kind == "fabric" and port == "1433"):
        port = ""
    if not host:
        return scheme or "unknown"
    return f"{scheme}://{host}:{port}" if port else f"{scheme}://{host}"


def acceptable(namespace: str) -> str:
    return _NOT_ALLOWED.sub("_", namespace)[:_MAX_CHARS]


def _without_credentials(place: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", place.partition("?")[0])


def _snowflake_account(account: str) -> str:
    """`org-account` stands alone. A locator needs its region and cloud, which have defaults."""
    parts = account.lower().removesuffix(".privatelink").split(".")
    if "-" in parts[0]:
        return parts[0]
    return ".".join([*parts, *["us-west-1", "aws"][len(parts) - 1 :]])
