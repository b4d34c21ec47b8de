"""The lung CT pair that is published with elastix (SPREAD study, Stolk et al. 2007; Apache-2.0)."""

# ITKElastix 0.25.3. The address names the commit, so that the files cannot change.
FOLDER = (
    "https://raw.githubusercontent.com/InsightSoftwareConsortium/ITKElastix/"
    "63129ec62cdf1f01378fa406af2b0050bb566d39/examples/data"
)
SHA256 = {
    "CT_3D_lung_fixed.mha": "aa9e1d56d676967713dc6fb43b227e079e6e52ed66b94ebd6adc1c97241fbfe7",
    "CT_3D_lung_moving.mha": "0f00443a965aeae998285296bf11af3ef5d524d9208eab622778f651757deb1e",
}


def registerSampleData(thumbnail: str) -> None:
    """List the pair in the Sample Data module. Nothing is downloaded until the user clicks it."""
    import SampleData

    SampleData.SampleDataLogic.registerCustomSampleDataSource(
        category="Registration Uncertainty",
        sampleName="LungCTPair",
        uris=[f"{FOLDER}/{name}" for name in SHA256],
        fileNames=list(SHA256),
        nodeNames=["LungFixed", "LungMoving"],
        checksums=[f"SHA256:{digest}" for digest in SHA256.values()],
        thumbnailFileName=thumbnail,
    )
