import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import deepsym
from experiments import cache
from tests.support.collection import list_actions


@pytest.mark.skipif(sys.platform == "win32", reason="file locks are not implemented on Windows")
def test_concurrent_requests_for_one_log_collect_it_once(tmp_path, monkeypatch):
    calls = []
    collect = deepsym.collect

    def collect_slowly(*arguments, **options):
        calls.append(arguments)
        time.sleep(0.2)  # Lets the other request find the log absent.
        return collect(*arguments, workers=1, **options)

    monkeypatch.setattr(deepsym, "collect", collect_slowly)
    monkeypatch.setitem(cache.INTERACTION_COUNTS, "puzzle", 30)
    with ThreadPoolExecutor(2) as pool:
        futures = [pool.submit(cache.get_cached_log, "puzzle", 0, tmp_path) for _ in range(2)]
    [path] = {future.result() for future in futures}
    assert len(calls) == 1
    assert len(list_actions(deepsym.read_log(path))) == 30
