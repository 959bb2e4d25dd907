"""The listeners, and the dashboard if it is asked for. Every Airflow process imports this."""

from urllib.parse import urlsplit

from airflow.plugins_manager import AirflowPlugin
from airflow.sdk.configuration import conf

from airflow_ods import listeners as hooks

_PREFIX = "/ods"


class OdsPlugin(AirflowPlugin):
    """Registers the listeners, and the dashboard if `[ods] dashboard_project_dir` is set."""

    name = "ods"
    listeners = [hooks]

    def __init__(self) -> None:
        if project_dir := conf.get("ods", "dashboard_project_dir", fallback=""):
            from airflow_ods.dashboard import EmbeddedDashboard

            root = urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/")
            app = EmbeddedDashboard(project_dir)
            self.fastapi_apps = [{"name": "ODS", "app": app, "url_prefix": _PREFIX}]
            view = {"name": "ODS", "href": f"{root}{_PREFIX}/", "url_route": "ods"}
            icon = f"{root}{_PREFIX}/static/icon.svg"
            self.external_views = [view | {"destination": "nav", "icon": icon}]
