"""Says where `group_by` did not take effect, since intervals over ungrouped documents can be far too narrow."""

from collections.abc import Mapping, Sequence

from conv_attn.errors import UserError


def check_groups(
    groups: Mapping[str, Sequence[str | None]], own: Mapping[str, str | None], common: str | None
) -> list[str]:
    """`groups` holds each domain's sampled documents' groups; `own` and `common` are the `group_by` settings.

    A domain's own setting must apply to that domain, and the common one to some domain. Returns warnings.
    """
    grouped = {name: [group for group in one if group is not None] for name, one in groups.items()}
    for name, group_by in own.items():
        if group_by and not grouped[name]:
            raise _no_groups(group_by, f"the domain '{name}'")
    inheriting = [name for name in groups if not own.get(name)]
    if common and inheriting and not any(grouped[name] for name in inheriting):
        raise _no_groups(common, "any domain")

    warnings = []
    for name, one in groups.items():
        if (own.get(name) or common) and (left := len(one) - len(grouped[name])):
            warnings.append(f"{name}: {left:,} of {len(one):,} documents have no group, and count as independent.")
        if len(set(one)) == 1 and grouped[name]:
            warnings.append(f"{name}: all its documents are of one group, so it has no intervals.")
    return warnings


def _no_groups(group_by: str, where: str) -> UserError:
    if group_by == "folder":
        return UserError(f"--group-by folder finds no two folders in {where}. Give each group a folder of its own.")
    return UserError(f"--group-by finds no value of '{group_by}' in {where}. Name a field of its records, or `folder`.")
