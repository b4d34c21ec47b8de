name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  suite:
    name: Test suite
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
          cache: pip
      - run: bash .ci/run

  self-test:
    name: Self-test in Slicer ${{ matrix.slicer }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        slicer: ["5.10.0", "5.12.3"]
    steps:
      - uses: actions/checkout@v4
      - name: Install Slicer
        env:
          VERSION: ${{ matrix.slicer }}
        run: |
          sudo apt-get update
          sudo apt-get install --yes libglu1-mesa libpulse-mainloop-glib0 libnss3 libasound2t64 qt5dxcb-plugin xvfb
          curl --fail --location --retry 3 --output "$RUNNER_TEMP/slicer.tar.gz" \
            "https://download.slicer.org/download?os=linux&stability=release&version=$VERSION"
          mkdir "$RUNNER_TEMP/slicer"
          tar --extract --file "$RUNNER_TEMP/slicer.tar.gz" --directory "$RUNNER_TEMP/slicer" --strip-components 1
      # With --testing, Slicer exits after the code has run, with a failure if it raised.
      - name: Install the worker's packages and run the self-test
        run: >-
          xvfb-run --auto-servernum "$RUNNER_TEMP/slicer/Slicer" --no-splash --testing
          --additional-module-paths "$GITHUB_WORKSPACE/RegistrationUncertainty"
          --python-code "import RegistrationUncertainty as module;
          module.RegistrationUncertaintyLogic().installPackages();
          slicer.util.selectModule('RegistrationUncertainty');
          slicer.selfTests['RegistrationUncertainty']()"
