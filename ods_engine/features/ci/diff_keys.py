"""The columns by which the rows of two builds of a node can be matched."""

from ods_engine.config.settings import Settings
from ods_engine.features.ci.comparison import ProjectComparison
from ods_engine.features.erd.keys import known_keys
from ods_engine.utils.errors import ErrorCode, OdsError


def key_candidates(settings: Settings, comparison: ProjectComparison) -> dict[str, list[list[str]]]:
    """By node id, best first: the key in ods.toml, then those that the project declares."""
    declared = known_keys(comparison.head.project)
    found = {node: [list(key.columns) for key in keys] for node, keys in declared.items()}
    graph = comparison.after
    for setting in settings.config.under("ci.keys"):
        try:
            dataset = graph.find(setting.path[-1])
            columns = [graph.spell(dataset, name) for name in setting.value]
            if dataset.id in comparison.certain:
                known = [*(dataset.columns or ()), *comparison.lost(dataset.id)]
                for column in (name for name in columns if name not in known):
                    raise graph.no_such_column(dataset, column)
        except OdsError as error:
            message = f"`{setting.key}` in {setting.source}: {error.message}"
            raise OdsError(ErrorCode.CONFIG_INVALID, message, error.hint) from error
        found[dataset.id] = [columns, *found.get(dataset.id, ())]
    return found
