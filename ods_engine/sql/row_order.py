"""Whether a query can tell in what order its input is stored, and whether it sets an order."""

from sqlglot import exp

from ods_engine.sql.columns.functions import is_self_contained
from ods_engine.sql.function_names import function_name, is_known_scalar

#: By exact type, since the approximate aggregates are subclasses of the exact ones.
_ORDER_BLIND_AGGREGATES = frozenset(
    [
        *(exp.Count, exp.CountIf, exp.Sum, exp.Avg, exp.Min, exp.Max, exp.HashAgg),
        *(exp.LogicalAnd, exp.LogicalOr, exp.BoolxorAgg),
        *(exp.BitwiseAndAgg, exp.BitwiseOrAgg, exp.BitwiseXorAgg),
        *(exp.Stddev, exp.StddevPop, exp.StddevSamp, exp.Variance, exp.VariancePop),
        *(exp.Corr, exp.CovarPop, exp.CovarSamp, exp.Kurtosis, exp.Skewness),
        *(exp.RegrAvgx, exp.RegrAvgy, exp.RegrCount, exp.RegrIntercept, exp.RegrR2),
        *(exp.RegrSlope, exp.RegrSxx, exp.RegrSxy, exp.RegrSyy),
        *(exp.Median, exp.PercentileCont, exp.PercentileDisc, exp.Quantile),
        *(exp.Rank, exp.DenseRank, exp.PercentRank, exp.CumeDist, exp.Grouping, exp.GroupingId),
    ]
)
_ALWAYS = (
    exp.Offset,
    exp.Fetch,
    exp.TableSample,
    exp.RowNumber,
    exp.MatchRecognize,
    # Of values that a collation calls equal, the first one met stands for all.
    exp.Collate,
)
_ROW_ADDRESSES = frozenset(["rowid", "ctid", "rownum", "xmin", "xmax", "cmin", "cmax", "_metadata"])
#: These take any row's value for a column that is neither grouped nor aggregated, or the like.
_LAX_DIALECTS = ("clickhouse", "mysql", "sqlite")


def depends_on_row_order(tree: exp.Expr, dialect: str) -> bool:
    """Says whether a query's result may depend on the order of its input rows.

    False only if the same rows surely give the same result, clock, chance and rounding aside.
    """
    return dialect in _LAX_DIALECTS or any(_sees_order(node, dialect) for node in tree.walk())


def sorts_rows(tree: exp.Expr) -> bool:
    """Says whether a query sorts rows anywhere, outside windows and aggregates."""
    return any(
        node.arg_key in ("order", "sort", "cluster")
        and not isinstance(node.parent, exp.Window | exp.Func | exp.MatchRecognize)
        for node in tree.find_all(exp.Order, exp.Cluster)
    )


def _sees_order(node: exp.Expr, dialect: str) -> bool:
    if isinstance(node, exp.Column):
        return node.name.lower() in _ROW_ADDRESSES
    if isinstance(node, _ALWAYS):
        return True
    if isinstance(node, exp.Func):
        return _call_sees_order(node, dialect)
    if isinstance(node, exp.Limit):
        return bool(node.expression != exp.Literal.number(0))
    if isinstance(node, exp.Distinct):
        return bool(node.args.get("on"))
    if isinstance(node, exp.WindowSpec):
        is_whole = node.text("start").upper() == node.text("end").upper() == "UNBOUNDED"
        return node.text("kind").upper() == "ROWS" and not is_whole
    if isinstance(node, exp.Join):
        is_picky = {node.method, node.kind} & {"ASOF", "POSITIONAL"}
        return bool(is_picky or node.args.get("match_condition"))
    return False


def _call_sees_order(node: exp.Func, dialect: str) -> bool:
    name = function_name(node)
    if isinstance(node, exp.AggFunc):
        return type(node) not in _ORDER_BLIND_AGGREGATES
    if isinstance(node, exp.Array | exp.List):
        return any(isinstance(item.unnest(), exp.Query) for item in node.expressions)
    if isinstance(node, exp.Anonymous):
        has_schema = isinstance(node.parent, exp.Dot) and node.arg_key == "expression"
        if has_schema or not (is_known_scalar(name) or is_self_contained(node, dialect)):
            return True
    return False
