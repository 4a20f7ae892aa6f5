"""A plan in a release's own terms: the variables for its configure script, and the rc lines that the script omits."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from kitlock.formats.bazelrc import Line
from kitlock.knowledge.bazel import rc_line
from kitlock.knowledge.release_features import ReleaseFeatures, feature_table
from kitlock.knowledge.schema import Template
from kitlock.model.install import GPU_KINDS, Install, Kind
from kitlock.model.pin import yes_or_no
from kitlock.model.plan import Plan
from kitlock.model.work import GeneratedFiles
from kitlock.projects.support import symlink_farm
from kitlock.projects.tensorflow.breaks import PlanBreaks
from kitlock.projects.tensorflow.plan_facts import plan_facts
from kitlock.projects.tensorflow.release import Release
from kitlock.util.log import Logger

log = Logger(__name__)

#: The kinds that a release is given by their root folder.
_LIBRARIES: tuple[Kind, ...] = (*GPU_KINDS, "mpi")
#: The default of a variable that answers a yes-or-no question.
_NO = Template("0")


@dataclass(frozen=True, kw_only=True)
class ConfigureInputs:
    """Everything that a release has to be told, so that it builds with a plan."""

    #: The release's features, with the tags of the plan.
    features: ReleaseFeatures
    variables: Mapping[str, str]
    rc_lines: tuple[Line, ...]
    #: The root that the release is given for each local library.
    roots: Mapping[Kind, Path]
    #: Whether the user has set CC_OPT_FLAGS to something other than its default.
    has_user_opt_flags: bool
    #: The trees of links for libraries whose own layout the release cannot read.
    link_trees: GeneratedFiles
    breaks: PlanBreaks
    notes: tuple[str, ...]

    @classmethod
    def for_plan(
        cls, release: Release, plan: Plan, user_environ: Mapping[str, str], inherited: Mapping[str, str]
    ) -> ConfigureInputs:
        """Work out the inputs. `inherited` is the part of the user's environment that the build will get."""
        features = release.features.for_plan(plan)

        roots: dict[Kind, Path] = {}
        link_trees = []
        notes = []
        for kind, install in plan.selected.items():
            if kind not in _LIBRARIES or install.is_download:
                continue
            root, links = _readable_root(install, features)
            roots[kind] = root
            link_trees.append(links)
            if root != install.path:
                notes.append(
                    f"this release cannot read the layout of {install.label} at {install.path}, "
                    f"so it gets a tree of links: {root}"
                )

        facts = plan_facts(features, plan, roots, inherited)
        values, defaults = _variable_templates(features, release.script)
        variables = _fill(values, facts)
        for name, default in defaults.items():
            variables[name] = _user_value(name, default, user_environ) or default.fill(facts)

        breaks = release.breaks_met_by(plan)
        return cls(
            features=features,
            variables=variables,
            rc_lines=(*_rc_lines(features, facts), *breaks.rc_lines()),
            roots=roots,
            has_user_opt_flags=variables["CC_OPT_FLAGS"] != defaults["CC_OPT_FLAGS"].fill(facts),
            link_trees=GeneratedFiles.joined(link_trees),
            breaks=breaks,
            notes=(*notes, *breaks.notes()),
        )


def _readable_root(install: Install, features: ReleaseFeatures) -> tuple[Path, GeneratedFiles]:
    """Return a root under which the release finds a library's files, and the links that it needs, if any."""
    required: list[str] = []
    for row in features.select(feature_table().layout):
        required += row.paths.get(install.kind, ())
    return symlink_farm.ensure_layout(install, required, hermetic=features.has("hermetic-cuda"))


def _variable_templates(features: ReleaseFeatures, script: str) -> tuple[dict[str, Template], dict[str, Template]]:
    """Return the variables that the plan decides, and the defaults of those that the user may set."""
    values: dict[str, Template] = {}
    defaults = dict.fromkeys(features.switches(script), _NO)
    for row in features.select(feature_table().variables):
        values.update(row.values)
        defaults.update(row.defaults)
    return values, defaults


def _fill(templates: Mapping[str, Template], facts: Mapping[str, object]) -> dict[str, str]:
    """Fill in the variables, without those that do not apply to the plan."""
    variables = {}
    for name, template in templates.items():
        value = template.fill_if_known(facts)
        if value is not None:
            variables[name] = value
    return variables


def _user_value(name: str, default: Template, environ: Mapping[str, str]) -> str | None:
    """Return what the user has set a variable to. A yes or a no becomes 1 or 0."""
    value = environ.get(name, "").strip()
    if not value:
        return None
    log.debug("%s=%s comes from the environment", name, value)
    if default != _NO:
        return value
    return "1" if yes_or_no(name, value) else "0"


def _rc_lines(features: ReleaseFeatures, facts: Mapping[str, object]) -> Iterable[Line]:
    for row in features.select(feature_table().rc):
        for template in row.lines:
            if text := template.fill_if_known(facts):
                yield rc_line(text)
