# A tag vVERSION publishes the image, the chart and the kubectl plugin.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  names:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.names.outputs.version }}
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - id: names
        run: |
          version=${GITHUB_REF_NAME#v}
          scripts/package-chart "$version" "ghcr.io/${GITHUB_REPOSITORY,,}" dist
          printf 'version=%s\nimage=%s\n' "$version" "ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v4
        with:
          name: release-chart
          path: dist

  test:
    needs: names
    uses: ./.github/workflows/test.yaml

  # Each on a runner of its own architecture, because the build compiles C for the machine that it runs on.
  linux:
    needs: [names, test]
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      VERSION: ${{ needs.names.outputs.version }}
      ARCH: ${{ matrix.arch }}
      IMAGE: ${{ needs.names.outputs.image }}:${{ needs.names.outputs.version }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build the image
        run: |
          docker build --tag "$IMAGE" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" \
            --label "org.opencontainers.image.version=$VERSION" .
      - name: Take the plugin out of it
        run: |
          docker cp "$(docker create "$IMAGE"):/holdfast" kubectl-holdfast
          ./kubectl-holdfast check -f examples
          tar -czf "kubectl-holdfast-$VERSION-linux-$ARCH.tar.gz" kubectl-holdfast LICENSE
      - name: Push the image
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker push "$IMAGE"
      - uses: actions/upload-artifact@v4
        with:
          name: release-linux-${{ matrix.arch }}
          path: "*.tar.gz"

  macos:
    needs: names
    runs-on: macos-15
    env:
      VERSION: ${{ needs.names.outputs.version }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build the plugin
        run: |
          rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$rust" --profile minimal
          cargo "+$rust" build --release --locked --package holdfast
          cp target/release/holdfast kubectl-holdfast
          ./kubectl-holdfast check -f examples
          tar -czf "kubectl-holdfast-$VERSION-darwin-arm64.tar.gz" kubectl-holdfast LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: release-darwin-arm64
          path: "*.tar.gz"

  publish:
    needs: [names, linux, macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      VERSION: ${{ needs.names.outputs.version }}
      IMAGE: ${{ needs.names.outputs.image }}
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: release-*
          merge-multiple: true
      - name: Join the images under one tag
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION-amd64" "$IMAGE:$VERSION-arm64"
      - name: Push the chart
        run: |
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push "holdfast-$VERSION.tgz" "oci://${IMAGE%/*}/charts"
      - name: Make the release
        run: |
          files=(*.tar.gz *.tgz)
          sha256sum "${files[@]}" >SHA256SUMS
          flags=(--verify-tag --generate-notes)
          [[ $VERSION != *-* ]] || flags+=(--prerelease)
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" "${files[@]}" SHA256SUMS
