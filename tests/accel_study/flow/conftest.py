import pytest

from tests.accel_study.flow.tubes import Tube, grid, line, scan


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr("accel_study.flow.files._write_pictures", lambda *arguments: None)
    monkeypatch.setattr("accel_study.flow.files.save_figure", lambda *arguments: None)


@pytest.fixture(scope="session")
def fork():
    """A parent and two daughters that carry its flow between them: tubes, result and mask."""
    left, right = Tube(line((0, 0, 0), (-20, 0, 34)), 2.6), Tube(line((0, 0, 0), (24, 4, 30)), 2.1)
    parent = Tube(line((0, 0, -40), (0, 0, 0)), 3.2, 50 * (2.6**2 + 2.1**2) / 3.2**2)
    tubes = [parent, left, right]
    return tubes, *scan(tubes, grid(40), pulse=(1.4, 0.6))
