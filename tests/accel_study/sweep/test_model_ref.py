import shutil

from accel_study import shipped_path
from accel_study.sweep.model_ref import ModelRef


def test_a_folder_named_like_a_shipped_model_is_used_only_by_its_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "default").mkdir()
    shutil.copy(shipped_path("models/default-1x.safetensors"), folder / "model.safetensors")
    (folder / "split.json").write_text('{"train": ["s01"]}')
    shipped, own = ModelRef.of("default"), ModelRef.of("./default")
    assert shipped.load("cpu").path == shipped_path("models/default.safetensors")
    assert own.load("cpu").path.parent == folder
    assert (shipped.subjects("train"), own.subjects("train")) == ([], ["s01"])
