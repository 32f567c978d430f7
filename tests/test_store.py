from dataclasses import fields
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pytest

from conv_attn import UserError
from conv_attn.attention.files import ATTENTION
from conv_attn.corpus.settings import Domain
from conv_attn.errors import LostWorkError
from conv_attn.runs.folder import Folder
from conv_attn.runs.run import RunFolder
from conv_attn.runs.settings import Change, settings_with
from conv_attn.runs.units import Unit, pending_units
from jobs.study_file import validate_study
from pipelines.settings import STAGES
from pipelines.study import stages_of

TABLE = pa.table({"x": range(1000)})


def record(inputs=None, **settings):
    return {
        "settings": {"samples": 10, "seed": 0, "replicas": 1} | settings,
        "inputs": inputs or {"domains": {"web": "a"}},
    }


@pytest.fixture
def run(tmp_path):
    run = RunFolder.for_writing(str(tmp_path))
    run.begin(ATTENTION, record())
    run.write_table(Unit(ATTENTION, "web", 0, 8).name, TABLE)
    return run


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError("disk full")])
def test_a_write_that_stops_before_its_commit_leaves_the_old_state(tmp_path, failure):
    folder = Folder(str(tmp_path))
    folder.write_table("units/old.parquet", TABLE, {"rows": 1000})
    for name in ("old", "new"):
        # Without the clean-up, as if the process had been killed.
        with (
            mock.patch.multiple(Path, replace=mock.Mock(side_effect=failure), unlink=mock.Mock()),
            pytest.raises((KeyboardInterrupt, LostWorkError)),
        ):
            folder.write_table(f"units/{name}.parquet", TABLE.slice(0, 1), {"rows": 1})
    assert len(list((tmp_path / "units").iterdir())) == 3
    assert folder.names("units") == ["old.parquet"]
    assert (folder.read_table("units/old.parquet"), folder.read_footer("units/old.parquet")) == (TABLE, {"rows": 1000})


def test_a_flipped_bit_in_a_unit_is_noticed(tmp_path):
    folder = Folder(str(tmp_path))
    folder.write_table("unit.parquet", TABLE)
    content = bytearray(folder.read("unit.parquet"))
    content[500] ^= 1
    folder.write("unit.parquet", bytes(content))
    with pytest.raises(UserError, match=r"unit\.parquet is damaged"):
        folder.read_table("unit.parquet")


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        (record(seed=1), "seed was 0, now 1"),
        (record(samples=9), "samples was 10, now 9"),
        (record({"domains": {"web": "b"}}), 'domains.web was "a", now "b"'),
        (record({"domains": {"code": "a"}}), "domains.web is gone; domains.code is new"),
    ],
)
def test_a_change_is_refused_by_name(run, changed, message):
    run.check(ATTENTION, record(samples=11, replicas=2), covers_units=True)
    with pytest.raises(UserError, match=message):
        run.check(ATTENTION, changed)


@pytest.mark.parametrize("kind", [Domain, *STAGES.values()])
def test_every_setting_says_what_a_change_to_it_does(kind):
    said = [name for change in Change for name in settings_with(kind, change)]
    assert sorted(said) == sorted(field.name for field in fields(kind))


def test_a_stage_without_units_takes_new_settings(tmp_path):
    run = RunFolder.for_writing(str(tmp_path))
    run.begin(ATTENTION, record())
    run.check(ATTENTION, record(seed=1))
    run.begin(ATTENTION, record(seed=1))
    assert run.stages()["attention"]["settings"]["seed"] == 1


def test_a_newer_format_is_refused(run):
    run.write_json("run.json", {"format_version": 99})
    with pytest.raises(UserError, match="format 99"):
        run.stages()


def test_pending_units_fill_the_gaps_on_a_fixed_grid(run):
    run.write_table(Unit(ATTENTION, "web", 16, 19).name, TABLE)
    assert [(unit.start, unit.stop) for unit in pending_units(run, ATTENTION, "web", 27)] == [
        (8, 16),
        (19, 24),
        (24, 27),
    ]
    assert pending_units(run, ATTENTION, "Web", 3) == [Unit(ATTENTION, "Web", 0, 3)]


def test_a_stage_takes_what_it_needs_from_an_earlier_one_only_if_that_makes_it_there():
    def needs(**stages):
        train = {"positive": "a", "negative": "b"}
        built = stages_of(validate_study({"out": "run", "train": train} | stages))
        return {thing: (folder, giver and built.index(giver)) for thing, (folder, giver) in built[-1].needs.items()}

    assert needs(scan={"sources": "c"}) == {"classifier": ("run/classifier", 0)}
    assert needs(scan={"sources": "c", "classifier": "./run/classifier/"}) == {"classifier": ("run/classifier", 0)}
    assert needs(scan={"sources": "c", "classifier": "other"}) == {"classifier": ("other", None)}
    assert needs(scan={"sources": "c"}, audit={"sheet": "s.csv"}) == {"scan": ("run", 1)}
    assert needs(audit={"sheet": "s.csv"}) == {"scan": ("run", None)}
