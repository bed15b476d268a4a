"""A folder of small real wheels, for uv to resolve and install from."""

import zipfile


class Wheels:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True)

    @property
    def options(self):
        return ["--no-index", f"--find-links={self.folder}"]

    def publish(self, name, version, code="", requires=()):
        path, info = (
            self.folder / f"{name}-{version}-py3-none-any.whl",
            f"{name}-{version}.dist-info",
        )
        needs = "".join(f"Requires-Dist: {text}\n" for text in requires)
        with zipfile.ZipFile(path, "w") as wheel:
            wheel.writestr(f"{name}.py", f"VERSION = '{version}'\n{code}")
            wheel.writestr(
                f"{info}/METADATA",
                f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
            )
            wheel.writestr(
                f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
            )
            wheel.writestr(f"{info}/RECORD", "")
        return path
