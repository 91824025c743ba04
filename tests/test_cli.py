import pytest

from clove import _cli


def test_lessons_are_copied_but_a_students_work_is_never_overwritten(tmp_path):
    first, *_ = _cli.copy_lessons(tmp_path / "my course")
    assert first.read_bytes() == (_cli.lessons() / first.name).read_bytes()
    first.write_text("my answers")
    assert _cli.main(["lab", "--copy-only", str(tmp_path / "my course")]) == 0
    assert first.read_text() == "my answers"


def test_a_folder_that_cannot_be_made_is_explained(tmp_path, capsys):
    (tmp_path / "file").write_text("")
    with pytest.raises(SystemExit, match="1"):
        _cli.main(["lab", str(tmp_path / "file")])
    assert "Name another folder" in capsys.readouterr().err


def test_a_missing_jupyterlab_says_what_to_install(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(SystemExit, match="1"):
        _cli.main(["lab", str(tmp_path)])
    assert 'pip install ".[lab]"' in capsys.readouterr().err
