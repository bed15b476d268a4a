import pytest

from warpwatch_dashboard.session.server_paths import without_folders


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/srv/state/4f/mm.py:6: no", "…/mm.py:6: no"),
        ('File "/home/Ada L/my state/mm.py", line 1', 'File "…/mm.py", line 1'),
        ("(/v/lib/python3.11/site-packages/torch/nn/x.py)", "(…/torch/nn/x.py)"),
        ("PATH=/opt/a/bin:/usr/sbin", "PATH=…/bin:…/sbin"),
        ("nvcc -I/srv/a/include -L/srv/a/lib", "nvcc -I…/include -L…/lib"),
        ("cannot open sqlite:////srv/state/store.db", "cannot open sqlite:///…/store.db"),
        ("cannot clone file:///srv/git/k", "cannot clone file://…/k"),
        ("\x1b[1m/srv/a/k.cu(3)\x1b[35m/srv/a/k.h", "\x1b[1m…/k.cu(3)\x1b[35m…/k.h"),
    ],
)
def test_a_path_loses_its_folders(text, shown):
    assert without_folders(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        "no server answers at http://127.0.0.1:8740/a/b or https://[::1]/a/b",
        "3 GB/s/rank, 1/2/3, a / b, benchmarks/gemm/mm.py, ./a/b, ../a/b, ~/a/b",
        "there is no route /api/v1/x. /openapi.json lists the routes under /api/v1.",
    ],
)
def test_other_text_with_slashes_is_kept(text):
    assert without_folders(text) == text
