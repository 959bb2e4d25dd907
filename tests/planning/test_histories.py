from pathlib import Path

import pytest
import yaml

from tests.support.planning_bench import Bench

HISTORIES = {
    name: history
    for file in ("histories.yml", "column_histories.yml")
    for name, history in yaml.safe_load(Path(__file__).with_name(file).read_text()).items()
}


@pytest.mark.parametrize("name", HISTORIES)
def test_history(name):
    history = HISTORIES[name]
    bench = Bench(history["nodes"])
    assert all(each.builds for each in bench.run({})[1].values())
    for number, step in enumerate(history["steps"], 1):
        bench.apply(step)
        predicted, decided = bench.run(step)
        codes = {n: [r.code.value for r in each.decision.reasons] for n, each in decided.items()}
        built = {n: codes[n][0] for n, each in decided.items() if each.builds}
        assert built == step["builds"], f"step {number}"
        for node, notes in step.get("notes", {}).items():
            assert codes[node] == notes, f"step {number}"
        for node, text in step.get("says", {}).items():
            assert text in decided[node].decision.reasons[0].message, f"step {number}"
        for node, code in step.get("forecast_says", {}).items():
            assert predicted[node].decision.reasons[0].code == code, f"step {number}"
        assert bench.pruned.isdisjoint(built), f"step {number}"
        forecast_builds = {n for n, each in predicted.items() if each.builds}
        expected = {*built, *step.get("forecast_builds", [])}
        assert forecast_builds >= expected, f"step {number}"
        assert forecast_builds == expected or not step.get("compiled"), f"step {number}"
