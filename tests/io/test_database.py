import os
import signal
import threading
import time

import pytest

from parcelwalk.io import database


def test_sigint_interrupts_running_query():
    start = time.process_time()
    with pytest.raises(KeyboardInterrupt), database.connect() as connection:
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        connection.execute("select sum(hash(range::varchar)) from range(500_000_000)")
    assert time.process_time() - start < 3


def test_write_failure_raises_os_error(tmp_path):
    with pytest.raises(OSError, match="TMPDIR"), database.connect() as connection:
        connection.sql("select 1").to_parquet(str(tmp_path / "absent" / "one.parquet"))
