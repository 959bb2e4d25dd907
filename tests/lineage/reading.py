"""Reports, cut down to what a test compares."""

import json


def inputs_of(lineage, model):
    (found,) = lineage.columns(model).models
    return {column.name: [item.column for item in column.inputs] for column in found.columns}


def opaque_models(lineage):
    return {model.name for model in lineage.columns().models if model.opaque}


def verdicts(report):
    return {node.name: node.verdict for node in report.impact.nodes.values()}


def with_sql(node_name, sql):
    def change(manifest):
        manifest["nodes"][f"model.demo.{node_name}"]["compiled_code"] = sql

    return change


def write_catalog(target, generated_at, columns, kind="INT"):
    listed = {name: {"name": name, "index": n, "type": kind} for n, name in enumerate(columns)}
    catalog = {
        "metadata": {"generated_at": generated_at},
        "nodes": {},
        "sources": {"source.demo.app.trips": {"columns": dict(reversed(listed.items()))}},
    }
    (target / "catalog.json").write_text(json.dumps(catalog))


def patched(*patches):
    """Lays each patch over a manifest, key by key."""

    def lay(patch, target):
        for key, value in patch.items():
            if isinstance(value, dict) and isinstance(target.get(key), dict):
                lay(value, target[key])
            else:
                target[key] = value

    def change(manifest):
        for patch in patches:
            lay(patch, manifest)

    return change
