"""A history: a few nodes, and what happens to them before each build."""

from dataclasses import dataclass, replace

from tests.generated import edits, plots, schedules, twists
from tests.generated.drawing import Draw
from tests.generated.evaluating import reaches_a_reader
from tests.generated.schedules import PROD, Build
from tests.generated.steps import HARMS, Step

CODE_EDITS = edits.MODEL_EDITS | edits.GROUP_EDITS
EVERY_EDIT = CODE_EDITS | edits.BREAKING_EDITS | edits.DATA_EDITS
#: What an edit is drawn to do: change what a reader holds, leave that alone, or anything.
FELT, HARMLESS, UNAIMED = "felt", "harmless", "unaimed"
AIMS = {FELT: 12, HARMLESS: 5, UNAIMED: 3}
#: An edit of one kind gets this many tries at its aim, and after this many kinds any will do.
TRIES_PER_KIND, KINDS_TRIED = 6, 6
MAX_KINDS_TRIED = 200
ACTS = {"edit": 70, "break": 7, "harm": 12, "revert": 5, "rest": 6}
#: These can't fail, which would leave a random column and its copy apart in either warehouse.
VOLATILE_EDITS = {edits.retype_column: 2, edits.rewrite_to_same_values: 2, edits.update_cell: 1}


@dataclass(frozen=True)
class History:
    seed: int
    builds: tuple[Build, ...]
    steps: list[Step]
    #: Files that it shares with the other histories of its project.
    shared: dict[str, str]

    @property
    def name(self):
        return self.steps[0].group.name

    @property
    def secret(self):
        return self.steps[0].group.fill(twists.SECRET)

    def describe(self):
        lines = [f"--- {path}\n{text.rstrip()}" for path, text in self.shared.items()]
        if self.steps[0].group.root.has_load_time:
            lines.append("The source has a loaded_at_field.")
        for number, (build, step) in enumerate(zip(self.builds, self.steps, strict=True)):
            lines.append(f"== step {number}: {', '.join(step.events) or 'nothing changes'}")
            lines += [f"{statement};" for statement in step.sql]
            lines += [f"{how} {schema}.{name}" for how, schema, name in step.harms]
            for path, text in step.files.items():
                lines += [f"--- {path}", "(deleted)" if text is None else text.rstrip()]
            lines.append(f"$ build {' '.join(flags(build, step.excluded))}")
        return "\n".join(lines)


def flags(build, excluded):
    return [
        *("--target", build.target),
        *(["--full-refresh"] if build.full_refresh else []),
        *(["--exclude", *excluded] if excluded else []),
    ]


def generate(seed, warehouse):
    """The history of a seed. `warehouse` is `duckdb` or `postgres`, whose SQL differs."""
    schedule = schedules.schedule(seed)
    builds, author = schedule.builds, _Author(seed, warehouse, schedules.plot(seed))
    visits_dev = author.opening or author.draw.chance(0.7)
    for number, build in enumerate(builds[1:], 1):
        step = Step(author.group)
        if number == 1 and author.opening:
            step = author.opening
        elif build.target == "dev" and not visits_dev:
            step.excluded.append(step.group.name)
        else:
            author.act(step, build, built={earlier.target for earlier in builds[:number]})
        author.finish(step)
    # The same command once more, with nothing changed.
    author.finish(Step(author.group, excluded=author.steps[-1].excluded))
    overrides = schedule.setting == schedules.OVERRIDE
    shared = {"macros/override.sql": twists.OVERRIDE} if overrides else {}
    return History(seed, (*builds, builds[-1]), author.steps, shared)


def generate_code_edit(seed, variant):
    """A history on DuckDB with one edit to its files. Variants differ only in that edit."""
    author = _Author(seed, "duckdb", may_be_volatile=False)
    author.draw.seed(f"{seed}/{variant}")
    step = Step(author.group)
    choices = CODE_EDITS | (edits.DATA_EDITS if author.group.root.is_seed else {})
    author.edit(step, choices, author.draw.weighted(AIMS))
    author.finish(step)
    return History(seed, (PROD, PROD), author.steps, {})


class _Author:
    def __init__(self, seed, warehouse, plot=None, *, may_be_volatile=True):
        self.draw = draw = Draw(seed, warehouse)
        self.is_volatile = draw.chance(0.02) and may_be_volatile and not plot
        if plot:
            group, self.opening = plot(draw, seed)
        else:
            group = draw.volatile_group(seed) if self.is_volatile else draw.group(seed)
            self.opening = None
        sql = [*_load(None, group.root), *map(group.fill, group.twist.setup)]
        self.steps = [Step(group, ["first build"], group.files(), sql)]
        self.had_repeated_ids = set(group.columns()) - group.with_unique_ids()

    @property
    def group(self):
        return self.steps[-1].group

    def act(self, step, build, built):
        """`built` has the targets that have been built before."""
        draw = self.draw
        if self.is_volatile:
            if draw.chance(0.3):
                step.harm("drop", f"{build.target}_{step.group.schema}", step.group.models[0].name)
            else:
                self.edit(step, VOLATILE_EDITS)
            return
        was_broken = any(event.startswith("break") for event in self.steps[-1].events)
        act = "revert" if was_broken and draw.chance(0.75) else draw.weighted(ACTS)
        if step.group.twist.nodes and draw.chance(0.3):
            act = "rest"
        if act == "break":
            self.edit(step, edits.BREAKING_EDITS)
        if act == "edit" or (act == "revert" and not self._revert(step)):
            self.edit(step, CODE_EDITS | edits.DATA_EDITS, draw.weighted(AIMS))
        if act != "rest" and draw.chance(0.12):
            self.edit(step, EVERY_EDIT)
        if step.group.twist.nodes and draw.chance(0.4):
            plots.move_twist(draw, step)
        if act == "harm" or draw.chance(0.04):
            schema = f"{draw.choice(sorted(built))}_{step.group.schema}"
            step.harm(draw.choice(list(HARMS)), schema, self._any_node(step))
        if draw.chance(0.1):
            self._leave_out(step)

    def edit(self, step, choices, aim=UNAIMED):
        """Draws edits until one does what it is aimed at, and keeps every result well defined."""
        group = step.group
        if aim == FELT:
            choices = {edit: n for edit, n in choices.items() if edit not in edits.KEEP_ROWS}
        # Some groups have no edit left that is well defined.
        for kinds_tried in range(MAX_KINDS_TRIED):
            edit = self.draw.weighted(choices)
            if kinds_tried == KINDS_TRIED:
                aim = UNAIMED
            for _ in range(TRIES_PER_KIND):
                edited = self._apply(edit, group, aim)
                if not edited or not self._has_one_result(edited):
                    continue
                is_on_aim = aim == UNAIMED or reaches_a_reader(group, edited) == (aim == FELT)
                if is_on_aim and (edited.root != group.root or edited.files() != group.files()):
                    self._adopt(step, edited, edit.__name__)
                    return

    def finish(self, step):
        before, after = self.group.files(), step.group.files()
        paths = before | after
        step.files = {
            path: after.get(path) for path in paths if before.get(path) != after.get(path)
        }
        step.sql += _load(self.group.root, step.group.root)
        self.had_repeated_ids |= set(step.group.columns()) - step.group.with_unique_ids()
        self.steps.append(step)

    def _apply(self, edit, group, aim):
        if edit not in edits.MODEL_EDITS | edits.BREAKING_EDITS:
            return edit(self.draw, group)
        models = group.models[:1] if self.is_volatile else group.models
        if aim != UNAIMED and not group.check:
            # The last one has no reader to get wrong.
            models = models[:-1]
        changed = models and edit(self.draw, group, self.draw.choice(models))
        return changed and group.with_model(changed)

    def _has_one_result(self, group):
        return group.has_one_result(group.with_unique_ids(never=self.had_repeated_ids))

    def _adopt(self, step, group, event):
        unique = group.with_unique_ids(never=self.had_repeated_ids)
        self.had_repeated_ids |= set(group.columns()) - unique
        step.group = group
        step.events.append(event)

    def _revert(self, step):
        # What was done outside the project stays done.
        groups = [replace(past.group, moves=step.group.moves) for past in self.steps]
        earlier = [group for group in groups if group != step.group]
        if can_revert := bool(earlier) and self._has_one_result(earlier[-1]):
            self._adopt(step, earlier[-1], "revert")
        return can_revert

    def _any_node(self, step):
        names = [*step.group.columns(), *step.group.twisted_relations()]
        return self.draw.choice(names if step.group.root.is_seed else names[1:])

    def _leave_out(self, step):
        name = self._any_node(step)
        # On Postgres, dbt's rebuild of a parent takes a view along, and ODS's reuse doesn't.
        was_view = "'view'" in step.group.twisted_relations().get(name, "") or any(
            model.name == name and model.materialization == "view"
            for past in (*self.steps, step)
            for model in past.group.models
        )
        if self.draw.on_duckdb or not was_view:
            step.excluded.append(name + self.draw.choice(["", "", "+"]))
            step.events.append("partial selection")


def _load(before, after):
    """The statements that bring a source table from one state to the next."""
    if after.is_seed or before == after:
        return []
    table = f"raw.{after.name}"
    if before is None:
        columns = ", ".join(f"{name} integer" for name in after.columns)
        return [f"create table {table} ({columns})", after.insert(after.rows)]
    if replace(after, rows=after.rows[:-1]) == before:
        return [after.insert(after.rows[-1:])]
    kept = [old for old, new in zip(before.columns, after.columns, strict=False) if old == new]
    cascading = [f"drop column {name} cascade" for name in before.columns if name not in kept]
    added = [f"add column {name} integer" for name in after.columns if name not in kept]
    changes = [f"alter table {table} {change}" for change in cascading + added]
    return [f"delete from {table}", *changes, after.insert(after.rows)]
