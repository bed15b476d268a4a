from api_records import cell

from warpwatch_dashboard.viewmodels import grid


def test_a_speed_up_needs_both_sides_and_says_which_is_missing():
    cells = [
        *(cell(6, n=1), cell(2, "cudagraph", n=1)),
        *(cell(9, "compile", n=1), cell(1, "compile-cudagraph", n=1)),
        *(cell(6, n=2), cell(None, "cudagraph", "capture_failed", n=2)),
        *(cell(None, status="timeout", n=3), cell(2, "cudagraph", n=3)),
        cell(2, "cudagraph", n=4),
    ]
    found = grid.graph_speed_ups(grid.entries(cells, "wall_time"))
    assert [(entry.value, entry.why_missing, entry.has_failed) for entry in found] == [
        (3, None, False),
        (9, None, False),
        (None, "capture failed", True),
        (None, "eager: timeout", False),
        (None, "eager: not run", False),
    ]


def test_numbers_are_in_order_and_values_that_read_alike_stay_apart():
    found = grid.entries([cell(1, n=n, m=m) for n in (128, 16, 1e3) for m in (1, "1")], "wall_time")
    assert grid.dimensions(found)["n"] == ["16", "128", "1000.0"]
    assert grid.dimensions(found)["m"] == ["1", '"1"']


def test_a_provider_is_compared_with_the_fastest_setting_of_a_param_that_it_lacks():
    cells = [cell(12, provider="torch", n=1), cell(12, provider="torch", n=2)]
    cells += [cell(time, provider="triton", n=1, block=time) for time in (6, 3, 4)]
    times = grid.entries(cells, "wall_time")
    over_torch = grid.speed_ups(times, "provider", {"triton": "torch"})
    assert [entry.value for entry in over_torch] == [2, 4, 3]
    matched, unmatched = grid.speed_ups(times, "provider", {"torch": "triton"})
    assert (matched.value, matched.reference.params["block"]) == (0.25, 3)
    assert unmatched.why_missing == "triton: not run"
    rates = grid.speed_ups(times, "provider", {"torch": "triton"}, is_rate=True)
    assert (rates[0].value, rates[0].reference.params["block"]) == (2, 6)


def test_a_cell_is_never_compared_with_one_that_lacks_a_param_which_both_providers_use():
    cells = [cell(1, provider="torch"), cell(1, provider="torch", threads=2)]
    cells += [cell(1, provider="triton", threads=4)]
    (entry,) = grid.speed_ups(grid.entries(cells, "wall_time"), "provider", {"triton": "torch"})
    assert entry.why_missing == "torch: not run"
