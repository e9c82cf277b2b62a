from concurrent.futures import ThreadPoolExecutor

import pytest

import accel_study as study
from recon import InputError
from recon.plumbing.locks import reserved_folder


@pytest.mark.parametrize(
    "command", ["simulate", "make_dataset", "run_sweep", "write_report", "measure_cohort"]
)
def test_a_second_run_into_a_folder_is_refused_before_it_writes(command, tmp_path):
    cohort = study.simulated_cohort([3000])
    with reserved_folder(tmp_path), ThreadPoolExecutor() as elsewhere:
        with pytest.raises(InputError, match="another run is writing it"):
            elsewhere.submit(getattr(study, command), cohort, tmp_path).result()
        assert [path.name for path in tmp_path.iterdir()] == [".lock"]
