import random
import shutil

import pytest

from accel_study import load_manifest, shipped_path
from recon.plumbing.errors import InputError

FULL = """\
version: 1
scan: {venc_cm_s: 80, fov_mm: 220}
simulation: {matrix: 32, snr: 20}
subjects:
  - name: "007"
    file: raw/a.h5
    split: train
    person: p1
    venc_cm_s: 1.5 m/s
    mask: masks/a.nii.gz
    vessels: {LICA: 3, BA: [1.0, -8.5, -20]}
  - {seed: 5-6, split: test, simulation: {coils: 2}}
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        (path := tmp_path / "m.yaml").write_bytes(
            text if isinstance(text, bytes) else text.encode()
        )
        return load_manifest(path)

    return load


def listing(*entries):
    return "version: 1\nsubjects:\n" + "".join(f"- {{{entry}}}\n" for entry in entries)


def test_every_key_arrives_with_paths_relative_to_the_manifest(load, tmp_path):
    own, first, second = load(FULL).subjects
    assert (own.name, own.split, own.source) == ("007", "train", tmp_path / "raw/a.h5")
    assert (own.overrides.venc_cm_s, own.overrides.fov_mm) == (150, (220, 220, 220))
    assert own.mask == tmp_path / "masks/a.nii.gz"
    assert own.vessels == {"LICA": 3, "BA": (1, -8.5, -20)}
    assert (first.name, second.source, second.split) == ("sim-5", 6, "test")
    assert (second.protocol.matrix, second.protocol.snr, second.protocol.coils) == (32, 20, 2)


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("32", "32.0").replace('"007"', "007").replace("5-6", "5 - 6"),
        lambda text: text.replace("split: train", "Split: Training").replace(
            "subjects", "SUBJECTS"
        ),
    ],
)
def test_other_ways_to_save_or_type_it_give_the_same_cohort(load, retype):
    assert load(retype(FULL)) == load(FULL)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "version: is missing"),
        (FULL.replace("version: 1", "version: 2"), "reads version 1, not 2"),
        (FULL.replace("person:", "persn:"), "subject 1: unknown key 'persn'; did you mean person"),
        (FULL.replace("coils", "coil"), "subject 2: simulation: unknown key 'coil'"),
        (FULL.replace("1.5 m/s", "0.8"), "subject 1: venc_cm_s"),
        (FULL.replace("matrix: 32", "matrix: 9000"), "simulation: matrix must be"),
        (FULL.replace(", -20", ""), "vessels: BA"),
        (FULL.replace('"007"', "../up"), "cannot name a file"),
        (listing("seed: 1, split: tset"), "split"),
        (listing("seed: 1"), "split: is missing"),
        (listing("seed: 9-1, split: test"), "a range such as"),
        (listing("seed: 0-999999999, split: test"), "at most 10000"),
        (listing("seed: 1, file: a.h5, split: test"), "either file or seed"),
        (listing("file: a.h5, split: test"), "needs a name"),
        (listing("seed: 1, split: test, venc_cm_s: 80"), "under simulation"),
        (listing("seed: 1, name: a, split: test", "seed: 2, name: A, split: test"), "named A"),
        (listing("seed: 1, split: test", "seed: 1, name: b, split: test"), "same scan twice"),
    ],
)
def test_faults_get_one_line_that_names_the_file_and_the_cause(load, text, message):
    with pytest.raises(InputError, match=rf"^\S*m\.yaml: .*{message}.*$"):
        load(text)


@pytest.mark.parametrize(
    "other",
    [
        "file: saved/../saved/sim-1000/MRI_Raw.h5",
        "file: link.h5",
        "file: copy.h5, venc_cm_s: 100",
        "file: saved/sim-3000/MRI_Raw.h5, person: SIM-1000",
        "seed: 1000, simulation: {snr: 5}",
    ],
)
def test_nobody_is_in_two_splits_under_any_name(load, saved, tmp_path, other):
    (tmp_path / "link.h5").symlink_to(saved / "sim-1000/MRI_Raw.h5")
    shutil.copy(saved / "sim-1000/MRI_Raw.h5", tmp_path / "copy.h5")
    first = "name: a, file: saved/sim-1000/MRI_Raw.h5, person: sim-1000, split: train"
    with pytest.raises(InputError, match=r"a \(train\) and b \(test\) are the same"):
        load(listing(first, f"name: b, split: test, {other}"))


def test_mutated_manifests_load_or_are_refused_in_one_line(load):
    rng = random.Random(0)
    pieces = [b"", b"[", b"{", b": ", b"-", b"\n", b"\0", b"\xff", b"~", b"nan", b"1e99", b"*a"]
    pieces += [b"[]", b"{}", b"null", b"../", b"!!binary ", b"!!set ", b"? ", b"9" * 400]
    refusals = []
    for _ in range(400):
        start = rng.randrange(len(FULL))
        text = FULL.encode()
        try:
            load(text[:start] + rng.choice(pieces) + text[start + rng.randrange(8) :])
        except InputError as error:
            refusals.append(str(error))
    assert 200 < len(refusals) < 400
    assert all("m.yaml: " in line and "\n" not in line for line in refusals)


def test_the_built_in_cohort_says_so_and_keeps_test_seeds_apart(capsys):
    cohort = load_manifest()
    assert "simulated" in capsys.readouterr().err
    assert cohort.manifest == shipped_path("data_manifest.yaml")
    first_digits = {(subject.split, subject.source // 1000) for subject in cohort.subjects}
    assert first_digits == {("train", 1), ("validation", 2), ("test", 3)}


def test_a_varied_simulation_keeps_a_setting_typed_at_its_default(load, tmp_path):
    settings = "{version: 2, varied: true, snr: 30, artery_graphs: graphs}"
    (subject,) = load(
        f"version: 1\nsimulation: {settings}\nsubjects: [{{seed: 1, split: test}}]"
    ).subjects
    assert "snr" in subject.protocol.fixed and "venc_cm_s" not in subject.protocol.fixed
    assert subject.protocol.artery_graphs == str(tmp_path / "graphs")
