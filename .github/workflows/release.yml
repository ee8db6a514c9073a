name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  release:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Build the wheel, the sdist and their checksums
        run: |
          version=${GITHUB_REF_NAME#v}
          python -m pip install build
          python -m build
          cd dist
          # Fails if the tag is not the package's version.
          sha256sum "mcp_audit-$version-py3-none-any.whl" "mcp_audit-$version.tar.gz" > "mcp-audit_${version}_checksums.txt"
      - name: Publish them with the tag
        run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --notes "See CHANGELOG.md."
        env:
          GH_TOKEN: ${{ github.token }}
