from dataclasses import replace

import pytest

from ods_engine.dbt.process import find_interpreter
from ods_engine.features.doctor import installed_dbt
from tests.support.environment import DBT


@pytest.fixture(scope="module")
def quick_doctor(quick_start, warm_dbt):
    """The warm dbt runs only scripts, so the installed one is asked for their versions, once."""
    find_dbt, answers = installed_dbt.find_dbt, []

    def find_warm(settings):
        if settings.program != "dbt":
            return find_dbt(settings)
        if not answers:
            answers.append(find_dbt(replace(settings, program=str(DBT))))
        interpreter = find_interpreter(warm_dbt.program, settings.env)
        return replace(answers[0], program=warm_dbt.program, interpreter=interpreter)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(installed_dbt, "find_dbt", find_warm)
        yield
