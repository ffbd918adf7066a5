from zipfile import ZipFile

import wheels


def test_the_wheel_holds_every_module_asset_and_bundle():
    source = wheels.source()
    folders = [source / "assets", *(marker.parent for marker in source.glob("*/__init__.py"))]
    files = [
        *source.glob("*.py"),
        source / "py.typed",
        *(path for folder in folders for path in folder.rglob("*")),
    ]
    expected = {f"glassgraph/{path.relative_to(source).as_posix()}" for path in files if path.is_file()}
    with ZipFile(wheels.wheel()) as wheel:
        held = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert held == expected
    assert {
        "glassgraph/app.py",
        "glassgraph/assets/panes.js",
        "glassgraph/gallery/bundles/esol/manifest.json",
    } <= held
