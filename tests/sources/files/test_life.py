"""What happens to files between runs."""

import gzip
import os
from contextlib import closing

import pytest

from alir.project.load import load_project
from alir.run.cycle import run_cycle
from alir.run.options import RunOptions
from alir.run.reading import Sources
from alir.sources.files import loading, parse
from alir.sources.files.storage import LocalStorage


@pytest.fixture
def opened(monkeypatch):
    names, original = set(), LocalStorage.open
    monkeypatch.setattr(LocalStorage, "open", lambda store, file: names.add(file.name) or original(store, file))
    return names


def test_a_new_file_loads_whatever_its_modification_time(files):
    then = files.write("b.csv", "id\n2\n").stat().st_mtime_ns
    files.run()
    os.utime(files.write("a.csv", "id\n1\n"), (0, 0))
    os.utime(files.write("c.csv", "id\n3\n"), ns=(then, then))
    assert [files.load().inserted, files.load().inserted] == [2, 0]
    assert files.table() == [(1,), (2,), (3,)]


def test_only_appended_rows_are_read_and_only_changed_files_opened(files, opened):
    files.source('cursor = "day"')
    for n in range(1, 21):
        files.write(f"{n}.csv", f"day,n\n2026-10-{n:02},{n}\n")
    files.run()
    opened.clear()
    files.append("3.csv", "2026-09-01,0\n")
    files.write("new.csv", "day,n\n2026-10-05,0\n")
    loaded = files.load()
    assert (loaded.read, loaded.watermark, opened) == (2, "2026-10-20", {"3.csv", "new.csv"})


def test_the_watermark_follows_a_change_of_cursor(files):
    files.source('cursor = "a"').write("a.csv", "a,b\n9,1\n")
    assert (files.load().watermark, files.source('cursor = "b"').load().watermark) == (9, 1)


def test_a_whole_last_line_loads_and_is_undone_when_it_grows(files):
    files.write("a.csv", "id,day,n\nP8,2026-10-04,3\nP9,2026-10-05,1")
    files.run()
    assert files.texts()[1] == ("P9", "2026-10-05", "1")
    files.append("a.csv", "2\n")
    files.verify()
    files.run()
    assert files.texts()[1:] == [("P9", "2026-10-05", "12")]


def test_what_an_unended_line_replaced_comes_back(files):
    files.source('key = "id"').write("a.csv", "state,id\nold,1\n")
    files.run()
    (files.path / "a.csv").unlink()
    files.write("b.csv", "state,id\nnew,1")
    assert files.counts() == (0, 1, 0)
    files.append("b.csv", "2\n")
    files.run()
    assert files.table() == [("new", 12), ("old", 1)]
    files.verify()


def test_a_line_that_only_gains_its_end_does_not_beat_a_later_file(files):
    files.source('key = "id"').write("a.csv", "id,state\n1,old")
    files.write("b.csv", "id,state\n1,new\n")
    files.run()
    files.append("a.csv", "\n")
    assert files.counts() == (0, 0, 0)


@pytest.mark.parametrize("cut", [b"2", b'2,"a\nb', "2,é".encode()[:-1], b"2,x,2026-10-0"])
def test_a_partial_record_waits_with_a_warning(files, cut):
    files.write("a.csv", b"id,note,day\n1,x,2026-10-01\n" + cut)
    for _ in range(2):
        assert "a.csv, line 3" in files.run().warnings[0]
    assert (files.types("t")["day"], len(files.table())) == ("DATE", 1)
    files.verify()


def test_a_cut_value_does_not_decide_a_type_for_good(files):
    files.write("a.csv", "id,day\n1,2026")
    files.run()
    files.append("a.csv", "-10-05\n")
    files.run()
    assert (files.types("t")["day"], files.texts()) == ("DATE", [("1", "2026-10-05")])


def test_an_event_log_waits_for_the_line_end_and_keeps_the_first_of_a_key(files):
    files.source('event_time = "at"\nkey = "id"').write(
        "a.csv", "id,at,n\n1,2026-01-01,1\n1,2026-01-02,2\n2,2026-01-02,3"
    )
    assert "waits" in files.run().warnings[0]
    files.append("a.csv", "4\n1,2026-01-03,5\n")
    files.run()
    assert files.sql("SELECT id, n FROM t ORDER BY id") == [(1, 1), (2, 34)]
    files.verify()


def test_the_greater_cursor_wins_and_otherwise_the_last_read(files):
    files.source('key = "id"\ncursor = "v"').write("a.csv", "id,v,state\n1,20,paid\n2,5,x\n2,5,y\n")
    files.run()
    assert files.table() == [(1, 20, "paid"), (2, 5, "y")]
    files.write("b.csv", "id,v,state\n1,10,new\n2,5,z\n")
    assert files.counts() == (0, 1, 0)
    assert files.table() == [(1, 20, "paid"), (2, 5, "z")]
    files.verify()


@pytest.mark.parametrize("extra", ["", 'event_time = "at"'])
def test_a_log_is_rotated_and_then_compressed(files, extra):
    files.source(extra, path="events*").write("events.csv", "at,n\n2026-01-01,1\n")
    files.run()
    files.append("events.csv", "2026-01-01,2\n").rename(files.path / "events.1.csv")
    files.write("events.csv", "at,n\n2026-01-01,3\n")
    assert files.counts() == (2, 0, 0)
    files.write("events.1.csv.gz", gzip.compress((files.path / "events.1.csv").read_bytes()))
    assert files.counts() == (0, 0, 0)
    (files.path / "events.1.csv").unlink()
    assert files.counts() == (0, 0, 0)
    assert files.sql("SELECT n FROM t ORDER BY n") == [(1,), (2,), (3,)]
    files.verify()


def test_a_copy_of_a_file_that_is_still_there_is_a_new_file_but_a_link_is_not(files):
    files.write("a.csv", "id\n1\n")
    files.run()
    files.write("b.csv", "id\n1\n")
    (files.path / "0-latest.csv").symlink_to("b.csv")
    assert files.counts() == (1, 0, 0)


def test_an_edit_that_keeps_size_and_time_is_noticed(files):
    then = files.write("a.csv", "id,n\n1,1\n2,2\n").stat().st_mtime_ns
    files.run()
    os.utime(files.write("a.csv", "id,n\n1,9\n2,2\n"), ns=(then, then))
    check = files.pipeline.verify().sources["t"]
    assert (check.missing_rows, check.extra_rows) == ([[1, 9]], [[1, 1]])
    error = files.error()
    assert all(words in error for words in ("a.csv", "(1, 1)", 'deletes = "apply"', 'deletes = "keep"'))
    files.source('deletes = "apply"')
    assert files.counts() == (1, 0, 1)
    files.verify()


def test_a_rewrite_that_only_adds_rows_needs_no_setting(files):
    files.write("a.csv", "id\n1\n1\n2")
    files.run()
    files.write("a.csv", "ID\r\n2\r\n1\r\n1\r\n1\r\n")
    assert files.counts() == (1, 0, 0)


@pytest.mark.parametrize("extra", ["", 'key = "n"', 'event_time = "at"', 'event_time = "at"\nkey = "n"'])
def test_a_rolling_export_keeps_each_row_once(files, extra):
    for first in range(3):
        files.write("a.csv", "at,n\n" + "".join(f"2026-01-01,{n}\n" for n in (first, first + 1)))
        if first == 1:
            assert 'deletes = "keep"' in files.error()
        files.source(extra + ('\ndeletes = "keep"' if first else "")).run()
        files.verify()
    files.run(reconcile=True)
    assert "would drop 2 rows" in files.error(full_refresh=True)
    files.source(extra + '\ndeletes = "keep"\nnull_values = "-"').run()
    assert files.sql("SELECT n FROM t ORDER BY n") == [(0,), (1,), (2,), (3,)]
    files.verify()


def test_a_rotated_log_that_turns_up_later_is_not_loaded_again(files):
    files.source('deletes = "keep"').write("a.csv", "id\n1\n")
    files.run()
    files.write("a.csv", "id\n3\n")
    files.run()
    files.write("old.csv", "id\n1\n2\n")
    files.run()
    assert files.table() == [(1,), (2,), (3,)]


def test_with_a_key_an_edit_is_an_update_and_leaves_later_files_in_force(files):
    files.source('key = "id"').write("a.csv", "id,s\n1,a\n2,a\n3,x\n3,y\n")
    files.write("b.csv", "id,s\n1,b\n")
    files.run()
    files.write("a.csv", "id,s\n1,a\n2,edited\n3,y\n3,x\n")
    assert files.counts() == (0, 2, 0)
    assert files.table() == [(1, "b"), (2, "edited"), (3, "x")]
    (files.path / "b.csv").unlink()
    files.source('key = "id"\ndeletes = "apply"').run()
    assert files.table()[0] == (1, "a")
    files.verify()


def test_a_removed_files_rows_stay_until_the_user_drops_them(files):
    files.write("a.csv", "id\n1\n")
    path = files.write("b.csv", "id\n2\n")
    files.run()
    path.unlink()
    assert files.counts() == (0, 0, 0)
    files.verify()
    files.write("b.csv", "id\n3\n")
    assert files.counts() == (1, 0, 0)
    assert "--allow-deletes" in files.error(full_refresh=True)
    assert len(files.table()) == 3
    files.run(full_refresh=True, allow_deletes=True)
    assert files.table() == [(1,), (3,)]


def test_removing_most_rows_needs_permission(files):
    files.source('deletes = "apply"').write("a.csv", "id\n" + "1\n" * 1001)
    files.run()
    files.write("a.csv", "")
    assert "--allow-deletes" in files.error()
    assert files.counts(allow_deletes=True) == (0, 0, 1001)


def test_a_file_starts_empty_and_then_has_only_a_header(files):
    for more, rows in [("", 0), ("id,", 0), ("n\n", 0), ("1,2\n", 1)]:
        files.append("a.csv", more)
        assert files.load().inserted == rows
    assert files.types("t") == {"id": "BIGINT", "n": "BIGINT"}


def test_a_missing_file_is_an_error_unless_it_was_loaded(files):
    assert 'no file matches "*.csv"' in files.error()
    path = files.write("a.csv", "id\n1\n")
    files.run()
    path.unlink()
    assert "no file matches" in files.run().warnings[0]
    assert "no file matches" in files.source(path="typo.csv").error()


def test_a_pattern_never_takes_the_warehouse_or_the_settings(files, opened):
    files.source(path="**/*").write("a.csv", "id\n1\n")
    files.write("_SUCCESS", "done\n")
    files.run()
    (files.path / "link").symlink_to("warehouse.duckdb")
    files.run(reconcile=True)
    assert opened == {"a.csv"}


def test_verify_counts_rows_past_the_position_as_pending(files):
    files.write("a.csv", "id\n1\n")
    files.run()
    files.append("a.csv", "2\n")
    files.write("b.csv", "id\n3\n4\n")
    assert files.verify().sources["t"].pending == 3


def test_reconciling_repairs_a_copy_that_was_altered(files):
    files.write("a.csv", "id\n1\n2\n")
    files.run()
    files.sql('UPDATE _alir."copy:t" SET id = 7 WHERE id = 2')
    assert not files.pipeline.verify().ok
    files.run(reconcile=True)
    assert files.table() == [(1,), (2,)]


def test_a_dry_run_leaves_the_position(files):
    files.write("a.csv", "id\n1\n")
    assert files.counts(dry_run=True) == files.counts() == (1, 0, 0)


@pytest.mark.usefixtures("bulk")
@pytest.mark.parametrize("after", ["read_file", "before the engine reads"])
@pytest.mark.parametrize("text", ["id,n\n1,1\n2,2\n3,3\n", "id,n\n7,7\n"], ids=["grown", "rewritten"])
def test_a_file_that_changes_during_the_read_loads_once(files, monkeypatch, after, text):
    module, name = (loading, "read_file") if after == "read_file" else (parse, "type_rows")
    original = getattr(module, name)

    def interfering(*arguments):
        monkeypatch.setattr(module, name, original)
        done = original(*arguments) if after == "read_file" else None
        files.write("a.csv", text)
        return done or original(*arguments)

    monkeypatch.setattr(module, name, interfering)
    files.write("a.csv", "id,n\n1,1\n2,2\n")
    files.run()
    files.run()
    assert files.texts() == [tuple(line.split(",")) for line in text.split()[1:]]


def test_following_hashes_a_bounded_part_each_cycle_and_still_finds_an_edit(files, monkeypatch):
    from alir.sources.files import prefix

    hashed, feed = [], prefix.feed
    monkeypatch.setattr(prefix, "AUDIT_STEP", 100_000)
    monkeypatch.setattr(prefix, "feed", lambda hasher, stream, size: hashed.append(size) or feed(hasher, stream, size))
    path = files.source('deletes = "apply"').write("a.csv", "id,n\n" + "1,1\n" * 100_000)
    with closing(Sources(load_project(files.path))) as sources:

        def cycle():
            return run_cycle(sources, RunOptions(following=True)).result.sources["t"]

        cycle()
        for _ in range(3):
            files.append("a.csv", "2,2\n")
            assert cycle().read == 1
        assert max(hashed) <= 100_000
        with path.open("r+b") as file:
            file.seek(5 + 4 * 1000)
            file.write(b"9")
        assert sum(cycle().deleted for _ in range(8)) == 1
    files.verify()


def test_following_stops_at_a_total_as_a_single_run_does(files):
    files.write("a.csv", "item,n\ntea,1\nrice,2\n")
    with closing(Sources(load_project(files.path))) as sources:
        run_cycle(sources, RunOptions(following=True))
        files.append("a.csv", "Total,3\n")
        assert "footer_rows = 1" in run_cycle(sources, RunOptions(following=True)).result.sources["t"].error
    assert len(files.table()) == 2
