from functools import partial

import pytest
from joblib import parallel_config

from featrace_book.jobs import run_resumable


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_failing_job_drops_no_result(tmp_path, n_jobs):
    jobs = {text: partial(int, text) for text in ("1", "bad", "2", "3")}
    with parallel_config(backend="threading", n_jobs=n_jobs), pytest.raises(ValueError, match="'bad'"):
        run_resumable(jobs, tmp_path, "")
    again = dict.fromkeys(jobs, partial(int, "0"))
    assert run_resumable(again, tmp_path, "") == {"1": 1, "bad": 0, "2": 2, "3": 3}
