name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  native:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-latest, target: aarch64-apple-darwin }
          - { runner: windows-latest, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Build the programs and the C library
        run: |
          cargo build --locked --release -p tensorwire -p tensorwire-gateway -p tensorwire-c
          name=tensorwire-$GITHUB_REF_NAME-${{ matrix.target }}
          mkdir -p dist "$name"
          cp -r README.md LICENSE-* bindings/c/include "$name"
          find target/release -maxdepth 1 -type f -name '*tensorwire*' ! -name '*.d' ! -name '*.rlib' ! -name '*.pdb' \
            -exec cp {} "$name" \;
          "$name/tensorwire" convert samples/matrix.tensor -o matrix.parquet
          "$name/tensorwire" diff samples/matrix.tensor matrix.parquet
          tar -czf "dist/$name.tar.gz" "$name"
      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          args: --locked --release --manifest-path bindings/python/Cargo.toml --out dist --target-dir target/wheel
          manylinux: 2_28
      - name: Try the wheel
        run: |
          pip install dist/*.whl
          python -c 'import tensorwire as tw; assert tw.load("matrix.parquet")[0].shape == (2, 3)'
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist

  npm:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: rustup target add wasm32-unknown-unknown && npm ci && npm pack
        working-directory: bindings/js
      - uses: actions/upload-artifact@v4
        with:
          name: npm
          path: bindings/js/*.tgz

  draft:
    needs: [native, npm]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --repo "$GITHUB_REPOSITORY" --notes "See CHANGELOG.md."
        env:
          GH_TOKEN: ${{ github.token }}
