import pytest

from affordance.io import read_log

SERIES = 'layout = "series"\nfiles = "series.csv"\npattern = "{object}_{feature}"\n'
SECONDS = (0, 0.25, 2, 5)
TEN_O_CLOCK = {"spreadsheet": 45352 + 10 / 24, "MATLAB": 739312 + 10 / 24, "time of day": 10 / 24}


def format_series(times):
    return "time,action,a_x\n" + "".join(f"{time},go,{row}\n" for row, time in enumerate(times))


def format_serial_dates(epoch):
    return [f"{TEN_O_CLOCK[epoch] + second / 86400:.15g}" for second in SECONDS]


@pytest.mark.parametrize("epoch", TEN_O_CLOCK)
def test_serial_dates_require_a_time_unit(read_description, capture_error, epoch):
    dates = format_serial_dates(epoch)
    message = capture_error(read_description, SERIES, series=format_series(dates))
    for fragment in ("series.csv, line 2", dates[0], 'time_unit = "days"'):
        assert fragment in message
    log_in_days = read_description(SERIES + 'time_unit = "days"')
    assert log_in_days.frame_table.time == pytest.approx([0.25, 2], abs=1e-6)
    log_in_seconds = read_description(SERIES + 'time_unit = "s"')
    assert log_in_seconds.frame_table.time[1] == pytest.approx(2 / 86400, rel=1e-3)


def test_serial_dates_in_the_standard_table_are_rejected(write_file, capture_error):
    steps_and_frames = ("0,0", "0,1", "0,2", "1,0")
    dates = format_serial_dates("spreadsheet")
    rows = "".join(
        f"0,{sample},{date},go,a\n" for sample, date in zip(steps_and_frames, dates, strict=True)
    )
    path = write_file("log.csv", "episode,step,frame,time,action,object\n" + rows)
    assert "serial" in capture_error(read_log, path)


@pytest.mark.parametrize(("start", "interval"), [(45352.4, 0.5), (0, 0.001), (1.7e9, 0.0005)])
def test_seconds_are_not_mistaken_for_days(read_description, start, interval):
    log = read_description(SERIES, series=format_series(start + interval * row for row in range(4)))
    assert log.frame_table.time == pytest.approx([interval, 2 * interval], abs=1e-6)


def test_dates_are_not_scaled_by_the_time_unit(read_description):
    series = format_series(f"2024-03-01 10:00:{second:05.2f}" for second in SECONDS)
    log = read_description(SERIES + 'time_unit = "ms"', series=series)
    assert log.frame_table.time.tolist() == [0.25, 2]
