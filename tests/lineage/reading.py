"""Reports, cut down to what a test compares."""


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
