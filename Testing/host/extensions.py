"""Stand-ins for the two other modules that ours calls: SlicerElastix and Sample Data."""

from pathlib import Path
from types import SimpleNamespace

RIGID = """
(Registration "MultiResolutionRegistration") (Transform "EulerTransform") (NumberOfResolutions 2)
(Metric "AdvancedMattesMutualInformation") (Optimizer "AdaptiveStochasticGradientDescent")
(MaximumNumberOfIterations 100) (ImageSampler "RandomCoordinate") (NumberOfSpatialSamples 1000)
(NewSamplesEveryIteration "true") (AutomaticScalesEstimation "true") (AutomaticParameterEstimation "true")
(AutomaticTransformInitialization "true")
""".replace(") (", ")\n(")


def elastix_module(executable, folder):
    """The ``Elastix`` module, with a real executable. Its second preset is rigid, its first a translation."""

    def preset(identifier, name, text):
        def write_files():
            path = folder / f"{identifier}.txt"
            path.write_text(text)
            return [str(path)]

        return SimpleNamespace(getID=lambda: identifier, getName=lambda: name, getParameterFiles=write_files)

    presets = [
        preset("default0", "generic (all)", RIGID.replace("Euler", "Translation")),
        preset("default-rigid", "generic rigid (all)", RIGID),
    ]

    class ElastixLogic:
        elastixFilename = Path(executable).name

        def getElastixBinDir(self):
            return str(Path(executable).parent)

        def getRegistrationPresets(self):
            return presets

        def getPresetByID(self, identifier):
            return next((preset for preset in presets if preset.getID() == identifier), None)

    return SimpleNamespace(ElastixLogic=ElastixLogic)


def sample_data_module(registered):
    """The ``SampleData`` module. It downloads nothing, and appends each source to ``registered``."""

    def register(*, category, sampleName, uris, fileNames, nodeNames, checksums, thumbnailFileName):
        files = list(zip(uris, fileNames, nodeNames, checksums, strict=True))
        registered.append(SimpleNamespace(name=sampleName, files=files, thumbnail=thumbnailFileName))

    return SimpleNamespace(SampleDataLogic=SimpleNamespace(registerCustomSampleDataSource=register))
