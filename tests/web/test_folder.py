"""The workbench keeps to its folder, and to its own files there."""

import pytest

from leastloss.utils import InputError
from leastloss.web.folder import PRIVATE, Folder
from leastloss.web.work import Work


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "outside.csv").write_text("outside")
    return Folder(tmp_path / "bench")


@pytest.mark.parametrize("name", ["../outside.csv", "..", "", "link.csv", "a\0b", "x" * 5000])
def test_no_name_leads_out_of_the_folder(folder, tmp_path, name):
    (folder.root / "link.csv").symlink_to(tmp_path / "outside.csv")
    with pytest.raises(InputError):
        folder.file(name)
    assert folder.files() == []


def test_a_new_file_takes_no_name_that_is_in_use(folder, tmp_path):
    (folder.root / "대출.csv.gz").write_text("mine")
    (folder.root / "대출-2.csv.gz").symlink_to(tmp_path / "not-there-yet")
    assert folder.add("../대출.csv.gz", b"new").name == "대출-3.csv.gz"
    assert folder.add("대출.csv.gz", b"mine").name == "대출.csv.gz"
    assert (folder.root / "대출.csv.gz").read_text() == "mine" and not (tmp_path / "not-there-yet").exists()
    assert [folder.claim(name).name for name in ("-", ".env", "nul.csv", "--a b.csv")] == [
        *("untitled", "untitled.env", "nul_.csv", "a_b.csv")
    ]


def test_the_users_own_problem_file_is_never_opened_for_writing(folder):
    (folder.root / "mine.toml").write_text("# mine")
    with pytest.raises(InputError, match="no work named"):
        Work.open(folder, "mine")
    assert Work.create(folder, "mine", "# copy", "beliefs").name == "mine-2"
    assert [work.text for work in Work.all_in(folder)] == ["# copy"]


def test_a_page_that_is_out_of_date_overwrites_nothing(folder):
    work = Work.create(folder, "a", "# first", "beliefs")
    shown = work.revision
    (folder.root / "a.toml").write_text("# from an editor")
    with pytest.raises(InputError, match="changed elsewhere"):
        work.save("# from the page", shown)
    assert work.text == "# from an editor"


def test_a_private_folder_that_is_a_link_is_not_followed(folder, tmp_path):
    (tmp_path / "elsewhere" / "a").mkdir(parents=True)
    (folder.root / PRIVATE).symlink_to(tmp_path / "elsewhere")
    with pytest.raises(InputError):
        Work.create(folder, "a", "", "beliefs")
    assert [each.name for each in (tmp_path / "elsewhere").rglob("*")] == ["a"]
