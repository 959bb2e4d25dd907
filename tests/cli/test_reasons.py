from ods_engine.results.plan import Action, ReasonCode
from ods_engine.results.reasons import REASONS, Trait, codes_with, reason_label


def test_every_code_has_a_row_with_a_label_of_its_own():
    assert list(REASONS) == list(ReasonCode)
    assert len({info.label for info in REASONS.values()}) == len(ReasonCode)


def test_a_note_has_a_caveat_and_a_reason_to_build_has_none():
    for info in REASONS.values():
        assert info.caveat or info.action is not None
        assert not (info.caveat and info.action is Action.BUILD)


def test_no_reason_is_about_both_data_alone_and_code():
    about_code = codes_with(Trait.OWN_CODE | Trait.UPSTREAM_CODE | Trait.FULL_REFRESH)
    assert about_code.isdisjoint(codes_with(Trait.DATA_ONLY))


def test_a_code_from_another_version_still_has_a_label():
    assert reason_label("clock") == "reads the clock"
    assert reason_label("moon_phase") == "moon phase"
