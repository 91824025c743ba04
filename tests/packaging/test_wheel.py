from tests.packaging.environments import ROOT, check_installed, install, uv


def test_a_wheel_built_from_the_sdist_works_with_no_extras(tmp_path):
    uv("build", "--quiet", "--out-dir", tmp_path / "dist", ROOT)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    check_installed(install(tmp_path, wheel), tmp_path, ROOT)
